"""What a data set's deep photos hold, so that all of them can be scaled alike."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from data_cache.common.errors import InputError
from data_cache.common.vectors import Array
from extractor.photos import tiff
from extractor.photos.decoding import opened, samples_of
from extractor.photos.depth import depth_of, extent_of, range_for, wide_kind
from extractor.photos.preprocessing import Range, Ranges

_MAY_BE_WIDE = (*tiff.SIGNATURES, b"Pf")
_MAY_BE_DEEP = (b"P2", b"P5", b"\0\0\0\x0cjP", b"\xff\x4f\xff\x51")
_NEVER_WIDE = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".heic")


def stored_depth(path: Path) -> int:
    """The bits that an unsigned 16-bit file's samples use. 0 for any other file, readable or not."""
    samples = _samples(path)
    return 0 if samples is None or wide_kind(samples) or samples.itemsize == 1 else depth_of(samples)


def stored_ranges(paths: Iterable[Path]) -> Ranges:
    """For each type of float, signed or 32-bit file among these, the range that holds them all."""
    extents: dict[str, Range] = {}
    for path in paths:
        if path.suffix.lower() not in _NEVER_WIDE and (samples := _samples(path, wide_only=True)) is not None:
            with suppress(InputError):
                if kind := wide_kind(samples):
                    both = (*extent_of(samples), *extents.get(kind, ()))
                    extents[kind] = min(both), max(both)
    return tuple((kind, *range_for(extent)) for kind, extent in sorted(extents.items()))


def _samples(path: Path, *, wide_only: bool = False) -> Array | None:
    """A deep file's samples. Other files are passed over by their first bytes, or by their header.

    So a TIFF is decoded for its depth or for its range, and not for both.
    """
    with suppress(OSError, InputError), path.open("rb") as file:
        head = file.read(25)
        is_deep_png = head.startswith(b"\x89PNG") and head[24:] == b"\x10"
        if head.startswith(_MAY_BE_WIDE) or (not wide_only and (is_deep_png or head.startswith(_MAY_BE_DEEP))):
            with opened(file) as image:
                if not isinstance(image, tiff.DeepTiff) or wide_only == (image.page.dtype not in ("uint8", "uint16")):
                    return samples_of(image, path.read_bytes() if is_deep_png else None)
    return None
