"""Small pictures by which a person recognises a photo again."""

import io

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

_SIDE = 128


def thumbnail(pixels: ArrayLike) -> bytes:
    """A JPEG of a few kilobytes, from a decoded photo. So it shows what the backbone saw, and has no metadata."""
    image, buffer = Image.fromarray(np.asarray(pixels)), io.BytesIO()
    image.thumbnail((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    image.save(buffer, "JPEG")
    return buffer.getvalue()
