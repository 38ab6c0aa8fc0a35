"""Telling a folder that was moved or changed since its cache was made from an unrelated one."""

import hashlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from data_cache.cache.contents import Index
from data_cache.common.replacing import is_most, keeps_most_classes
from extractor.photos.folders import PhotoFolder
from extractor.photos.sources import digest_of

_SAMPLE = 200


def location(root: Path) -> str:
    """A hash of where a folder is. A cache that is passed on then shows nothing of its maker's paths."""
    return hashlib.sha256(bytes(root.resolve())).hexdigest()[:16]


def is_cache_of(folder: PhotoFolder, index: Index) -> bool:
    """Whether the folder is in the same place with mostly the same classes, or has mostly the same photos."""
    if (files := index.files) is None:
        return False
    grown, shrunk = (
        keeps_most_classes(index.class_names, folder.classes),
        keeps_most_classes(folder.classes, index.class_names),
    )
    if files.folder == location(folder.root) and (grown or shrunk):
        return True
    cached = defaultdict(set)
    for size, digest in zip(files.stamps[:, 0].tolist(), files.digests, strict=True):
        cached[size].add(digest.tobytes())
    paths = [folder.root / path for path in folder.paths]
    same_size = [path for path in paths if path.stat().st_size in cached]
    sample = same_size[:: 1 + len(same_size) // _SAMPLE]
    found = [digest_of(data) in cached[len(data)] for data in map(Path.read_bytes, sample)]
    return bool(found) and is_most(round(np.mean(found) * len(same_size)), min(len(paths), len(files.paths)))
