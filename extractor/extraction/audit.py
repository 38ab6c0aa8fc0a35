"""Warnings about a data set whose scores would mislead."""

import logging
from collections.abc import Sequence

import numpy as np

from data_cache.cache.contents import Files, Index
from data_cache.common.errors import listing

log = logging.getLogger(__name__)

_MOST_LISTED = 20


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
