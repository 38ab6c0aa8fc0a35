"""Labelling files on disk, with classes from a folder, from sheets, from the model or from a saved classifier."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from data_cache.cache.indexing import number_classes
from data_cache.common.errors import InputError, listing
from data_cache.common.names import Matcher, canonical
from data_cache.common.options import AnyPath
from data_cache.common.progress import progress
from data_cache.common.replacing import is_most, other_work
from data_cache.common.vectors import Array, distinct
from data_cache.sheets.reading import read_attributes, read_descriptions
from extractor.backbones.spec import BackboneChoice, is_from_hub
from extractor.photos.decoding import stored_depth
from extractor.photos.folders import PhotoFolder, find_photos, readable_rows, scan
from hallucinator.classifier import Classifier, Prediction
from hallucinator.evidence import Evidence, thinned
from hallucinator.model import Model

_FILES_AT_ONCE = 32


@dataclass(frozen=True)
class Sources:
    """Where the classes come from. With none of these, they are the model's base classes.

    `replacing` is a classifier that the new one will be saved over. Only its backbone is used. Each of `names` is
    a class, or an example folder's, that is described by its own name.
    """

    examples: Path | None = None
    attributes: Path | None = None
    descriptions: Path | None = None
    saved: Path | None = None
    include_base: bool = False
    replacing: Path | None = None
    names: Sequence[str] = ()
    unlabelled: Path | None = None

    @property
    def has_evidence(self) -> bool:
        """Whether anything is given to teach a class by."""
        return bool(self.examples or self.attributes or self.descriptions or self.names)


def open_model(
    path: Path | None, backbone: AnyPath | None, bit_depth: int | None, device: str, fingerprint: str | None = None
) -> Model:
    """The model at `path`, or else an untrained one: of the backbone named, or the one behind `fingerprint`."""
    if path is not None:
        return Model.load(path, device)
    if fingerprint and not backbone:
        choice = BackboneChoice.of_fingerprint(fingerprint)
        return Model.of_choice(replace(choice, bit_depth=bit_depth or choice.bit_depth), device)
    return Model.pretrained(backbone, bit_depth=bit_depth, device=device)


def classifier_from(
    sources: Sources, model_path: Path | None, backbone: AnyPath | None, bit_depth: int | None, device: str, seed: int
) -> tuple[Model, Classifier]:
    """Load the model, and fit or load the classifier."""
    if not (model_path or sources.saved or sources.has_evidence):
        raise InputError("there are no classes to choose from; give --examples FOLDER, --names, or a --model")
    if sources.saved and (sources.include_base or seed):
        raise InputError("a saved classifier keeps its own options; leave out --include-base and --seed")
    folder = scan(sources.examples) if sources.examples else None
    if folder and not (model_path or bit_depth or (sources.saved and not backbone)):
        bit_depth = max(stored_depth(folder.root / path) for path in folder.paths) or None
    saved = Classifier.load(sources.saved) if sources.saved else None
    if (sources.names or sources.descriptions) and not (backbone or saved):
        backbone = "best"
    model = open_model(
        model_path, backbone, bit_depth, device, saved.fingerprint if saved else _backbone_of(sources.replacing)
    )
    if saved is None:
        evidence = _evidence(model, folder, sources, None)
        return model, model.fit(
            evidence, include_base=sources.include_base or not evidence, seed=seed, unlabelled=_heap(model, sources)
        )
    model.require_same_backbone(saved.fingerprint, str(sources.saved))
    if not (sources.has_evidence or sources.unlabelled):
        return model, saved
    model.require_able_to_update(saved)
    return model, model.update(saved, add=_evidence(model, folder, sources, saved), unlabelled=_heap(model, sources))


def save_without_loss(classifier: Classifier, path: Path, *, overwrite: bool = False) -> None:
    """Save, unless that would replace a classifier that has classes, evidence or training that this one lacks."""
    if not overwrite and (earlier := _earlier(path)):
        if earlier.fingerprint != classifier.fingerprint:
            raise other_work(path, f"a classifier on another backbone, {earlier.fingerprint}", earlier.labels)
        if not _supersedes(classifier, earlier):
            raise other_work(
                path, "a classifier with training, classes or evidence that this one lacks", earlier.labels
            )
    classifier.save(path)


def label_photos(
    model: Model, classifier: Classifier, photos: Sequence[Path], top_k: int = 5, false_reject_rate: float = 0.05
) -> Iterator[tuple[Path, Prediction]]:
    """Answers as they come: for the files named, which must be readable, then for the photos in the folders named."""
    files = [path for path in photos if not path.is_dir()]
    folders = {root: find_photos(root, in_classes=False) for root in photos if root.is_dir()}

    def batches() -> Iterator[tuple[list[Path], Array]]:
        for start in range(0, len(files), _FILES_AT_ONCE):
            yield (batch := files[start : start + _FILES_AT_ONCE]), model.embed(batch)
        for root, found in folders.items():
            for rows, vectors in _embed_readable(model, root, found):
                yield [root / found[row] for row in rows], vectors

    for paths, vectors in batches():
        yield from zip(paths, classifier.classify(vectors, top_k, false_reject_rate), strict=True)


def _earlier(path: Path | None) -> Classifier | None:
    if path is None or not path.is_file() or not path.stat().st_size:
        return None
    try:
        return Classifier.load(path)
    except InputError as error:
        raise InputError(f"{error}; delete it or choose another name") from None


def _backbone_of(path: Path | None) -> str | None:
    earlier = _earlier(path)
    return earlier.fingerprint if earlier and is_from_hub(earlier.fingerprint) else None


def _supersedes(new: Classifier, old: Classifier) -> bool:
    """Whether `new` has all of `old`'s classes, attributes and descriptions, and most of its shots."""
    if not new.origin.succeeds(old.origin):
        return False
    if not set(map(canonical, old.labels)) <= set(new.labels):
        return False
    if len(old.unlabelled) and not len(new.unlabelled):
        return False
    shared = 0
    for label, was in old.evidence.items():
        now = new.evidence.get(canonical(label))
        if now is None or (was.attributes and not now.attributes) or (was.description and not now.description):
            return False
        shots = np.concatenate([was.features, now.features])
        shared += len(shots) - len(distinct(shots))
    total = sum(len(each.features) for each in old.evidence.values())
    return is_most(shared, total)


def _evidence(
    model: Model, folder: PhotoFolder | None, sources: Sources, saved: Classifier | None
) -> dict[str, Evidence]:
    fields: dict[str, dict[str, Any]] = defaultdict(dict)
    if folder is not None:
        rows, vectors = map(np.concatenate, zip(*_embed_readable(model, folder.root, folder.paths), strict=True))
        names, labels = number_classes([folder.classes[row] for row in rows])
        if lost := set(map(canonical, folder.classes)) - set(map(canonical, names)):
            raise InputError(
                f"{folder.root} has no readable photo of {listing(sorted(lost))}; add one, or remove the class"
            )
        for number, name in enumerate(names):
            fields[canonical(name)]["features"] = vectors[labels == number]
    known = [*fields, *(saved.labels if saved else []), *(model.base_classes if sources.include_base else [])]
    for name, row in (read_attributes(sources.attributes, known) if sources.attributes else {}).items():
        fields[canonical(name)]["attributes"] = row
    for name in sources.names:
        fields[canonical(Matcher(known).find(name) or name)]["description"] = name.replace("_", " ")
    for name, text in (read_descriptions(sources.descriptions, known) if sources.descriptions else {}).items():
        fields[canonical(name)]["description"] = text
    for label, kept in saved.evidence.items() if saved else ():
        if (name := canonical(label)) in fields:  # New evidence for a saved class joins what it has.
            shots = np.concatenate([kept.features, fields[name].get("features", kept.features[:0])])
            fields[name] = {**vars(kept), **fields[name], "features": shots}
    return {name: Evidence(**given) for name, given in fields.items()}


def _heap(model: Model, sources: Sources) -> Array | None:
    if (root := sources.unlabelled) is None:
        return None
    paths = thinned(find_photos(root, in_classes=False))
    return np.concatenate([vectors for _, vectors in _embed_readable(model, root, paths)])


def _embed_readable(model: Model, root: Path, paths: list[str]) -> Iterator[tuple[list[int], Array]]:
    """Batches of row numbers and vectors. Unreadable photos are listed at the end, and are an error if many."""
    backbone = model.encoders.backbone()
    faults: dict[int, str] = {}
    with progress(f"Embedding {root}", len(paths)) as advance:
        for batch in backbone.decode([root / path for path in paths]):
            if batch.rows:
                yield batch.rows, backbone.forward(batch.pixels)
            faults |= batch.faults
            advance(len(batch.rows) + len(batch.faults))
    readable_rows(root, paths, faults)
