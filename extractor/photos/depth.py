"""16-bit files, which often hold 10 or 12 bits from a camera and would look black at face value."""

import imagecodecs
import numpy as np
from PIL import Image, TiffImagePlugin

from data_cache.common.errors import InputError
from data_cache.common.vectors import Array
from extractor.photos.preprocessing import BIT_DEPTHS


def deep_samples(image: Image.Image, data: bytes | None) -> Array | None:
    """A 16-bit image as (height, width, channels), or None for any other. `data` is its file, if any.

    Pillow keeps only the high byte of 16-bit colour, so those files go through imagecodecs.
    """
    if data is not None and image.format == "PNG" and data[24] == 16:
        return np.atleast_3d(imagecodecs.png_decode(data))
    if image.mode.startswith("I"):
        return np.atleast_3d(np.asarray(image))
    if data is not None and isinstance(image, TiffImagePlugin.TiffImageFile) and image.mode in ("RGB", "RGBA"):
        tags = image.tag_v2
        if 16 in tags.get(TiffImagePlugin.BITSPERSAMPLE, ()):
            samples = imagecodecs.tiff_decode(data)
            return np.moveaxis(samples, 0, -1) if tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2 else samples
    return None


def depth_of(samples: Array) -> int:
    """The smallest usual depth that holds every colour sample."""
    bits = int(samples[..., : _colours(samples)].max()).bit_length()
    return next((depth for depth in BIT_DEPTHS if bits <= depth), 16)


def to_eight_bits(samples: Array, bit_depth: int) -> Image.Image:
    """Scale so that the largest value of `bit_depth` bits is white. Opacity always spans 16 bits."""
    if (depth := depth_of(samples)) > bit_depth:
        raise InputError(f"the photo holds {depth}-bit data, but the data set's depth is {bit_depth} bits")
    channels = []
    for channel in range(samples.shape[2]):
        white = 2 ** (bit_depth if channel < _colours(samples) else 16) - 1
        levels = (np.arange(2**16) * (255 / white)).round().clip(max=255).astype(np.uint8)
        channels.append(levels[samples[..., channel].clip(0, white)])
    return Image.fromarray(np.dstack(channels) if len(channels) > 1 else channels[0])


def _colours(samples: Array) -> int:
    return 1 if samples.shape[2] < 3 else 3
