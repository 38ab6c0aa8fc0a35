"""`classify`: files on disk to predictions, with classes from a folder, sheets, the model or a saved classifier."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from data_cache.cache.indexing import number_classes
from data_cache.common.errors import InputError
from data_cache.common.progress import progress
from data_cache.common.vectors import Array
from data_cache.sheets.reading import read_attributes, read_descriptions
from extractor.photos.decoding import stored_depth
from extractor.photos.folders import PhotoFolder, find_photos, readable_rows, scan
from hallucinator.classifier import Classifier
from hallucinator.evidence import Evidence
from hallucinator.model import Model


@dataclass(frozen=True)
class Classes:
    """Where the classes come from. With none of these, they are the model's base classes."""

    examples: Path | None = None
    attributes: Path | None = None
    descriptions: Path | None = None
    saved: Path | None = None
    include_base: bool = False


def open_model(path: Path | None, backbone: str, bit_depth: int | None, device: str) -> Model:
    """The model at `path`, or else the pretrained backbone alone."""
    return Model.load(path, device) if path else Model.pretrained(backbone, bit_depth=bit_depth, device=device)


def classifier_for(
    classes: Classes, model_path: Path | None, backbone: str, bit_depth: int | None, device: str, seed: int
) -> tuple[Model, Classifier]:
    """Load the model, and fit or load the classifier."""
    if not (model_path or classes.examples or classes.saved or classes.attributes or classes.descriptions):
        raise InputError("there are no classes to choose from; give --examples FOLDER, or a --model")
    if classes.saved and (classes.include_base or seed):
        raise InputError("a saved classifier keeps its own options; leave out --include-base and --seed")
    folder = scan(classes.examples) if classes.examples else None
    if folder and not (model_path or bit_depth):
        bit_depth = max(stored_depth(folder.root / path) for path in folder.paths) or None
    model = open_model(model_path, backbone, bit_depth, device)
    saved = Classifier.load(classes.saved) if classes.saved else None
    if saved is None:
        evidence = _evidence(model, folder, classes, None)
        return model, model.fit(evidence, include_base=classes.include_base or not evidence, seed=seed)
    model.require_same_backbone(saved.fingerprint, str(classes.saved))
    evidence = _evidence(model, folder, classes, saved)
    return model, model.update(saved, add=evidence) if evidence else saved


def embed_photos(model: Model, photos: Sequence[Path]) -> tuple[list[str], Array]:
    """The paths and vectors of the photos named, which must be readable, and then of those in the folders named."""
    files = [str(path) for path in photos if not path.is_dir()]
    paths, parts = list(files), [model.embed(files)]
    for root in filter(Path.is_dir, photos):
        found = find_photos(root, in_classes=False)
        rows, vectors = _embed_readable(model, root, found)
        paths += [str(root / found[row]) for row in rows]
        parts.append(vectors)
    return paths, np.concatenate(parts)


def _evidence(
    model: Model, folder: PhotoFolder | None, classes: Classes, saved: Classifier | None
) -> dict[str, Evidence]:
    fields: dict[str, dict[str, Any]] = defaultdict(dict)
    if folder is not None:
        rows, vectors = _embed_readable(model, folder.root, folder.paths)
        names, labels = number_classes([folder.classes[row] for row in rows])
        for number, name in enumerate(names):
            fields[name]["features"] = vectors[labels == number]
    known = [*fields, *(saved.labels if saved else []), *(model.base_classes if classes.include_base else [])]
    for name, row in (read_attributes(classes.attributes, known) if classes.attributes else {}).items():
        fields[name]["attributes"] = row
    for name, text in (read_descriptions(classes.descriptions, known) if classes.descriptions else {}).items():
        fields[name]["description"] = text
    for name, kept in saved.evidence.items() if saved else ():
        if name in fields:  # New evidence for a saved class joins what it has.
            shots = np.concatenate([kept.features, fields[name].get("features", kept.features[:0])])
            fields[name] = {**vars(kept), **fields[name], "features": shots}
    return {name: Evidence(**given) for name, given in fields.items()}


def _embed_readable(model: Model, root: Path, paths: list[str]) -> tuple[list[int], Array]:
    backbone, parts = model.encoders.backbone(), []
    faults: dict[int, str] = {}
    with progress(f"Embedding {root}", len(paths)) as advance:
        for batch in backbone.decode([root / path for path in paths]):
            parts.append(backbone.forward(batch.pixels))
            faults |= batch.faults
            advance(len(batch.rows) + len(batch.faults))
    return readable_rows(root, paths, faults), np.concatenate(parts)
