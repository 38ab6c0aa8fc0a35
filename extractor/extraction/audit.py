"""Checks on a data set whose scores would mislead."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from data_cache.cache.contents import Files, Index
from data_cache.common.errors import InputError, listing
from data_cache.common.vectors import Array

log = logging.getLogger(__name__)

_MOST_LISTED = 20


def require_variety(root: Path, classes: Collection[str], blocks: Iterable[Array]) -> None:
    """Refuse classes whose photos all give one vector. It stops reading at the first that differs."""
    first = None
    for block in blocks:
        first = block[0] if first is None else first
        if len(classes) < 2 or not np.allclose(block, first, 0, 1e-4 * np.abs(first).max()):
            return
    raise InputError(
        f"every photo in {root} gives the same vector, so they are blank or all alike; open one to see, and check "
        "any --bit-depth"
    )


def without_leaks(index: Index, files: Files) -> Index:
    """The index with no held-out row that is a copy of a row that is learnt from."""
    group = np.unique(files.digests, axis=0, return_inverse=True)[1].ravel()
    if (leaks := index.holdout & np.isin(group, group[~index.holdout])).any():
        first = files.paths[leaks.argmax()]
        log.warning(
            "%d photos are not held out, since they are copies of training photos, such as %s", leaks.sum(), first
        )
    return replace(index, holdout=index.holdout & ~leaks)


def report_copies(index: Index, files: Files) -> None:
    """Name the photos that stand under two classes."""
    _, first, group = np.unique(files.digests, axis=0, return_index=True, return_inverse=True)
    originals = first[group.ravel()]
    copies = np.flatnonzero(index.labels != index.labels[originals])
    for copy in copies[:_MOST_LISTED]:
        pair = (originals[copy], copy)
        splits = [index.class_split[index.labels[row]] for row in pair]
        leak = f", in a {splits[0]} and a {splits[1]} class" if splits[0] != splits[1] else ""
        log.warning("The same photo is under two classes%s: %s and %s", leak, *(files.paths[row] for row in pair))
    if len(copies) > _MOST_LISTED:
        log.warning("%d more photos are under two classes", len(copies) - _MOST_LISTED)


def report_seen_classes(index: Index, trained_on: Sequence[str]) -> None:
    """Name the validation and test classes that the backbone was pretrained on."""
    if seen := sorted({index.class_names[number] for number in index.classes("val", "test")} & set(trained_on)):
        log.warning(
            "The backbone was pretrained on %s, so their scores will be too high; "
            "give pretrain and extract the same --split and --seed",
            listing(seen),
        )
