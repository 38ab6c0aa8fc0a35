"""Telling segmentation masks from the photos that they lie beside."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import numpy as np
from PIL import Image

from data_cache.common.errors import InputError
from extractor.photos.decoding import opened

_WORD = r"(masks?|gt|ground[ _-]?truths?|labels?|annotations?|seg|segmentations?|trimaps?)"
_AFFIX = re.compile(rf"[ ._-]{_WORD}$|^{_WORD}[ ._-]", re.IGNORECASE)
_FOLDER = re.compile(rf"(.*[ _-])?{_WORD}", re.IGNORECASE)
_SAMPLE = 8


def masks_among(root: Path, paths: Sequence[str]) -> set[str]:
    """Files that are named as masks are, and look it. Neither is enough: a class may be `mask`, or line drawings."""
    suspects, twins = defaultdict(list), defaultdict(list)
    for path in paths:
        *folders, name = path.split("/")
        stem, _, suffix = name.rpartition(".")
        bare = _AFFIX.sub("", stem)
        if depth := next((n for n, folder in enumerate(folders, 1) if _FOLDER.fullmatch(folder)), 0):
            suspects["/".join(folders[:depth])].append(path)
        else:
            twins[(*folders, bare)].append((path, f"/{stem.replace(bare, '', 1)}.{suffix}"))
    for path, ending in (each for group in twins.values() if len(group) > 1 for each in group):
        suspects[ending].append(path)
    masks = {path for group in suspects.values() if _look_like_masks(root, group) for path in group}
    others = [path for path in paths if path not in masks]
    return masks if masks and others and not _look_like_masks(root, others) else set()


def _look_like_masks(root: Path, paths: Sequence[str]) -> bool:
    return fmean(_is_flat(root / path) for path in paths[:: 1 + len(paths) // _SAMPLE]) > 0.7


def _is_flat(path: Path) -> bool:
    """Whether a few colours fill nearly all of the picture."""
    with suppress(OSError, InputError), opened(path.read_bytes()) as image:
        if isinstance(image, Image.Image):
            pixels = np.atleast_3d(np.asarray(image.resize((48, 48), Image.Resampling.NEAREST))).reshape(48**2, -1)
            coarse = pixels // 16 if image.format == "JPEG" else pixels  # Compression blurs a mask's levels.
            counts = np.sort(np.unique(coarse, axis=0, return_counts=True)[1])
            return bool(counts[-2 if image.format == "JPEG" else -8 :].sum() > 0.9 * len(pixels))
    return False
