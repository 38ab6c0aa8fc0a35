"""Vectors made elsewhere, turned into a cache."""

import hashlib
import zipfile
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from data_cache.cache.contents import Source
from data_cache.cache.hdf5 import earlier_index, write_cache
from data_cache.cache.indexing import ClassFacts, SheetPaths, make_index, number_classes
from data_cache.common.errors import InputError, blaming, first_line
from data_cache.common.replacing import keeps_most_classes, other_work
from data_cache.common.vectors import Array, in_blocks
from data_cache.importers.xlsa import read_xlsa


def import_files(
    files: Sequence[Path],
    output: Path,
    sheets: SheetPaths,
    *,
    source: str | None = None,
    overwrite: bool = False,
    seed: int = 0,
) -> None:
    """Write a cache from `.npz` files, or from the xlsa17 pair of `.mat` files."""
    earlier = earlier_index(output)
    for file in files:
        if not file.is_file():
            raise InputError(f"{file}: no such file")
    content = hashlib.sha256()

    def check(features: Array) -> Array:
        for block in in_blocks(features):
            content.update(block.data)
        return features

    if any(file.suffix.lower() == ".mat" for file in files):
        features, classes, holdout, facts = read_xlsa(files)
        with blaming("features"):
            arrays = [check(features)]
    else:
        arrays, classes, marks, facts = [], [], [], ClassFacts()
        for file in files:
            with blaming(file):
                features, labels, marked = _read_npz(file)
                if arrays and features.shape[1] != arrays[0].shape[1]:
                    raise InputError(f"its width is {features.shape[1]}, but {files[0]} has {arrays[0].shape[1]}")
                arrays.append(check(features))
            classes += labels
            marks.append(marked)
        holdout = np.concatenate(marks)
    index = make_index(classes, facts.with_sheets(sheets, number_classes(classes)[0]), holdout, seed)
    if earlier and not overwrite and (earlier.files or not keeps_most_classes(earlier.class_names, index.class_names)):
        raise other_work(output, "a cache of other data", earlier.class_names)
    origin = Source(source or f"imported@{content.hexdigest()[:12]}", arrays[0].shape[1])
    write_cache(output, index, origin, chain.from_iterable(map(in_blocks, arrays)))


def _read_npz(path: Path) -> tuple[Array, list[str], Array]:
    if not zipfile.is_zipfile(path):
        raise InputError("not an .npz or .mat file, or cut short")
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {name: file[name] for name in ("features", "labels", "holdout") if name in file}
    except (ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"unreadable ({first_line(error)}); store labels as str, not as objects") from None
    for name in ("features", "labels"):
        if name not in arrays:
            raise InputError(f"it has no array called {name!r}")
    features = np.atleast_2d(arrays["features"])
    labels = arrays["labels"].ravel()
    holdout = arrays.get("holdout", np.zeros(len(features), bool)).ravel()
    for name, array in (("labels", labels), ("holdout", holdout)):
        if len(array) != len(features):
            raise InputError(f"{name!r} has {len(array)} entries for {len(features)} vectors")
    if not np.isin(holdout, (0, 1)).all():
        raise InputError("'holdout' must be true or false for each row")
    return features, _class_names(labels), holdout.astype(bool)


def _class_names(labels: Array) -> list[str]:
    if labels.dtype.kind == "S":
        labels = np.strings.decode(labels, "utf-8", "replace")
    elif labels.dtype.kind == "f":
        if not (np.isfinite(labels) & (labels == labels.round())).all():
            raise InputError("'labels' must be names or whole numbers")
        labels = labels.astype(np.int64)
    names = labels.astype(str).tolist()
    if "" in names:
        raise InputError(f"the label of row {names.index('')} is empty")
    return names
