"""TIFF files that hold more than a picture of 8 bits: deep samples, many bands, or a camera's raw data."""

from dataclasses import dataclass
from typing import IO

import numpy as np
import tifffile

from data_cache.common.errors import InputError
from data_cache.common.vectors import Array

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
RAW = "a camera's raw file has no one right picture; export it as a JPEG or a TIFF"

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = range(3)
_SENSOR_DATA = (32803, 34892)  # A colour filter array, and DNG's linear raw.


@dataclass(frozen=True)
class DeepTiff:
    """The first page of a file that Pillow would clip, invert or refuse. Only its header has been read."""

    page: tifffile.TiffPage

    @property
    def size(self) -> tuple[int, int]:
        """Width and height. A tile that juts out counts, since it is decoded whole."""
        return max(self.page.imagewidth, self.page.tilewidth), max(self.page.imagelength, self.page.tilelength)

    @property
    def is_inverted(self) -> bool:
        """Whether zero is white."""
        return self.page.photometric == _WHITE_IS_ZERO

    def samples(self) -> Array:
        """(height, width, channels): grey or RGB, and then any opacity. A value that stands for no data is NaN."""
        page = self.page
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
        if page.samplesperpixel == 4 and page.extrasamples == (0,):  # A further band, such as infrared.
            samples = samples[..., :3]
        if samples.dtype not in (np.uint8, np.uint16) and "GDAL_NODATA" in page.tags:
            samples = np.where(samples == page.nodata, np.float32("nan"), samples)
        return samples


def deep_tiff(file: IO[bytes]) -> DeepTiff | None:
    """None for a file that Pillow reads rightly. Refuses one that has no right reading."""
    file.seek(0)
    is_canons = file.read(11)[8:] == b"CR\2"
    file.seek(0)
    page = tifffile.TiffFile(file, name="photo.tif").pages.first
    is_preview = page.is_reduced and bool(page.subifds)
    if is_canons or is_preview or page.is_dng or page.photometric in _SENSOR_DATA:
        raise InputError(RAW)
    if page.photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) or page.dtype is None:
        return None
    bands = page.samplesperpixel - any(page.extrasamples[-1:])
    if page.dtype.kind == "c" or page.imagedepth > 1:
        raise InputError("the file holds complex numbers or a volume, not a picture; save a picture of it")
    if bands not in (1, 3) and not (page.photometric == _RGB and page.samplesperpixel == 4):
        raise InputError(f"the file has {bands} bands, and a photo has 1 or 3; save the bands that matter as RGB")
    is_plain = page.dtype in (np.uint8, np.bool_) and (bands == 1 or page.photometric == _RGB)
    return None if is_plain else DeepTiff(page)
