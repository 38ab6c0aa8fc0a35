"""Bringing deep samples to 8 bits, as a viewer would, and alike across a data set.

Unsigned 16-bit files often hold 10 or 12 bits from a camera, so they are scaled by a bit depth. Float, signed and
32-bit samples, here called wide, may be in any unit. They are scaled by a range of values, from black to white.
"""

import math

import imagecodecs
import numpy as np
from PIL import Image

from data_cache.common.errors import InputError
from data_cache.common.vectors import Array
from extractor.photos.preprocessing import BIT_DEPTHS, Preprocessing, Range

_USUAL_RANGES = ((0, 1), (-1, 1), *((0, 2**bits - 1) for bits in BIT_DEPTHS), (-32768, 32767))
_LEAST_FILL = 1 / 8
_OVERSHOOT = 0.05  # Filtering pushes a few values of a picture past black and white.
_STRAY = 8  # Values that would widen the range this many times, in a few pixels alone, are faults of the sensor.
_NO_DATA = -9999


def deep_samples(image: Image.Image, data: bytes | None) -> Array | None:
    """A deep image as (height, width, channels), or None for one of 8 bits. `data` is its file, if any.

    Pillow keeps only the high byte of 16-bit colour, so those files go through imagecodecs.
    """
    if data is not None and image.format == "PNG" and data[24] == 16:
        return np.atleast_3d(imagecodecs.png_decode(data))
    if image.mode == "F" or image.mode.startswith("I"):
        return np.atleast_3d(np.asarray(image, np.uint16 if (image.format, image.mode) == ("PPM", "I") else None))
    return None


def wide_kind(samples: Array) -> str | None:
    """The type of wide samples, such as `float32rgb`. Files of two types come from two sources, and share no range."""
    if samples.dtype.kind == "u" and samples.itemsize <= 2:
        return None
    return samples.dtype.name + "rgb" * (samples.shape[2] >= 3)


def depth_of(samples: Array) -> int:
    """The smallest usual depth that holds every colour sample."""
    bits = int(_colours(samples).max()).bit_length()
    return next((depth for depth in BIT_DEPTHS if bits <= depth), 16)


def extent_of(samples: Array) -> Range:
    """The least and the greatest colour sample, apart from stray ones and those that stand for no data."""
    values = _colours(samples)
    values = values[_is_real(values)]
    if not values.size:
        raise InputError("the photo holds no numbers but NaN and the like")
    low, high = np.quantile(values[:: 1 + values.size // 100_000].astype(float), [0.001, 0.999])
    least, most, reach = float(values.min()), float(values.max()), _STRAY * (high - low) or math.inf
    return least if low - least < reach else float(low), most if most - high < reach else float(high)


def range_for(extent: Range) -> Range:
    """The usual range that these values fill a fair part of. If there is none, their own, in round numbers."""
    least, most = extent
    for low, high in _USUAL_RANGES:
        slack = _OVERSHOOT * (high - low)
        if (
            low - slack <= least
            and most <= high + slack
            and (most - least >= _LEAST_FILL * (high - low) or most == least)
        ):
            return float(low), float(high)
    digits = 2 - math.floor(math.log10(most - least or abs(most)))
    low, high = math.floor(least * 10**digits), math.ceil(most * 10**digits)
    return round(low / 10**digits, digits), round(max(high, low + 1) / 10**digits, digits)


def to_eight_bits(samples: Array, steps: Preprocessing) -> Image.Image:
    """Opacity spans the whole of its type, or 0 to 1."""
    colours, whole = _colours(samples), 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max
    planes = [_scaled(colours, _range_of(samples, steps))]
    if colours.shape[2] < samples.shape[2]:
        planes.append(_scaled(samples[..., -1:], (0, whole)))
    pixels = np.concatenate(planes, 2)
    return Image.fromarray(pixels if pixels.shape[2] > 1 else pixels[..., 0])


def _range_of(samples: Array, steps: Preprocessing) -> Range:
    """The data set's. A wide photo of a type that the data set lacks is scaled by its own values."""
    if (kind := wide_kind(samples)) is None:
        if samples.itemsize > 1 and (depth := depth_of(samples)) > steps.bit_depth:
            raise InputError(f"the photo holds {depth}-bit data, but the data set's depth is {steps.bit_depth} bits")
        return 0, 2 ** (steps.bit_depth if samples.itemsize > 1 else 8) - 1
    least, most = extent_of(samples)
    for _, low, high in (each for each in steps.ranges if each[0] == kind):
        if max(most - high, low - least) > _STRAY * (high - low) or not (low <= most and least <= high):
            raise InputError(f"its values run from {least:g} to {most:g}, but the data set's from {low:g} to {high:g}")
        return low, high
    if steps.bit_depth < 16 and samples.dtype.kind != "f" and 0 <= least <= most < 2**steps.bit_depth:
        return 0, 2**steps.bit_depth - 1
    return range_for((least, most))


def _scaled(values: Array, limits: Range) -> Array:
    """A few rows at a time, so that a large photo is never held as doubles."""
    (low, high), pixels, rows = limits, np.empty(values.shape, np.uint8), 1 + 2**18 // values[0].size
    for start in range(0, len(values), rows):
        part = values[start : start + rows]
        known = np.where(_is_real(part), part, np.float64(low))
        pixels[start : start + rows] = ((known - low) * (255 / (high - low))).round().clip(0, 255)
    return pixels


def _is_real(values: Array) -> Array:
    if values.dtype.kind != "f":
        return np.ones(values.shape, bool)
    return (np.abs(values) < np.float32(1e30)) & (values != _NO_DATA)


def _colours(samples: Array) -> Array:
    return samples[..., : 1 if samples.shape[2] < 3 else 3]
