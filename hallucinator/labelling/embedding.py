"""Vectors for photo files. No file is embedded twice, and one that is unreadable does not stop the rest."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np

from data_cache.cache.indexing import number_classes
from data_cache.common.devices import cores
from data_cache.common.errors import InputError, listing
from data_cache.common.names import canonical
from data_cache.common.progress import progress
from data_cache.common.vectors import Array
from extractor.extraction.audit import require_variety
from extractor.extraction.remembered import Remembered
from extractor.photos import batches
from extractor.photos.finding import check_faults
from extractor.photos.folders import PhotoFolder
from extractor.photos.thumbnails import thumbnail
from hallucinator.evidence import Checked, Example
from hallucinator.model import Model

_FEW, _FILES_AT_ONCE = 16, 8192


def embed_files(model: Model, paths: Sequence[Path], faults: dict[int, str]) -> Iterator[tuple[list[int], Array]]:
    """Row numbers and their vectors, in order, as soon as they are known. `faults` is told of unreadable files."""
    with (
        closing(Remembered(model.encoders.spec.fingerprint)) as remembered,
        progress("Embedding", len(paths)) if len(paths) > _FEW else nullcontext(lambda _: None) as advance,
    ):
        for start in range(0, len(paths), _FILES_AT_ONCE):
            part, done = paths[start : start + _FILES_AT_ONCE], 0
            known = remembered.find(part)
            for ready in _embed_missing(model, part, known, remembered, unreadable := dict[int, str]()):
                if rows := [row for row in range(done, ready) if row in known]:
                    yield [start + row for row in rows], np.stack([known.pop(row) for row in rows])
                advance(ready - done)
                done = ready
            faults |= {start + row: fault for row, fault in unreadable.items()}


def embed_all(model: Model, paths: Sequence[Path]) -> tuple[list[int], Array]:
    """The rows and vectors of the readable files. The others are reported, and are an error if they are many."""
    found = list(embed_files(model, paths, faults := dict[int, str]()))
    check_faults(paths, faults)
    return [row for rows, _ in found for row in rows], np.concatenate([vectors for _, vectors in found])


def embed_classes(model: Model, folder: PhotoFolder) -> dict[str, Checked]:
    """The shots of each class in a folder. Each example's name is its photo's whole path."""
    paths = [folder.root / path for path in folder.paths]
    rows, vectors = embed_all(model, paths)
    names, labels = number_classes([folder.classes[row] for row in rows])
    if lost := set(map(canonical, folder.classes)) - set(map(canonical, names)):
        raise InputError(
            f"{folder.root} has no readable photo of {listing(sorted(lost))}; add one, or remove the class"
        )
    require_variety(folder.root, names, [vectors])
    everything = Checked(vectors, examples=tuple(Example(str(paths[row])) for row in rows))
    return {canonical(name): everything.only(np.flatnonzero(labels == n).tolist()) for n, name in enumerate(names)}


def thumbnails_of(model: Model, paths: Sequence[str]) -> Mapping[str, bytes]:
    """A thumbnail of each of these files that is readable. It takes no network."""
    decoded = batches.in_threads(paths, model.encoders.spec.preprocessing, 64, cores())
    return {
        paths[row]: thumbnail(each) for batch in decoded for row, each in zip(batch.rows, batch.pixels, strict=True)
    }


def _embed_missing(
    model: Model, paths: Sequence[Path], known: dict[int, Array], remembered: Remembered, faults: dict[int, str]
) -> Iterator[int]:
    """Fill in `known` and `faults`. After each step, yield how many of the first paths are settled."""
    missing, done = [row for row in range(len(paths)) if row not in known], 0
    settled = [*missing, len(paths)]
    yield settled[0]
    if missing:
        backbone = model.encoders.backbone()
        for batch in backbone.decode([paths[row] for row in missing]):
            rows, vectors = [missing[row] for row in batch.rows], backbone.forward(batch.pixels)
            remembered.keep([paths[row] for row in rows], batch.digests, vectors)
            known |= zip(rows, vectors, strict=True)
            faults |= {missing[row]: fault for row, fault in batch.faults.items()}
            yield settled[done := done + len(rows) + len(batch.faults)]
