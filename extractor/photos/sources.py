"""The forms in which a caller may give a photo."""

import hashlib
import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np
from PIL import Image

from data_cache.common.errors import InputError, first_line
from data_cache.common.vectors import Array


class Tensor(Protocol):
    """A torch tensor, described by what it does so that torch need not be imported."""

    def numpy(self, *, force: bool = False) -> Array: ...


Photo = str | os.PathLike[str] | bytes | Image.Image | Array | Tensor | IO[bytes]

_reading = threading.Lock()  # The same open file may be given twice, and so reach two threads.


def read_photo(photo: Photo) -> bytes | Image.Image:
    """The contents of a path or an open file, or the image that an array holds. Bytes and PIL images are kept."""
    if isinstance(photo, bytes | Image.Image):
        return photo
    if isinstance(photo, str | os.PathLike):
        try:
            return Path(photo).read_bytes()
        except OSError as error:
            raise InputError(str(error.strerror).lower()) from None
    if _is_array(photo):
        return _from_pixels(photo)
    if hasattr(photo, "read"):
        return _from_file(photo)
    raise InputError(
        "a photo is a path, bytes, an open binary file, a PIL image, or a uint8 array or tensor, "
        f"not {type(photo).__name__}"
    )


def photo_list(given: Iterable[Photo] | Photo) -> list[Photo]:
    """One photo or many, as a list. Files and arrays can be iterated too, but their lines and rows are no photos.

    An array of three axes is one photo, never a stack of grey ones. An array of four is a stack.
    """
    photos: Any = given
    if _is_array(photos):
        single = photos.ndim < 4 and not (photos.ndim == 1 and str(photos.dtype).startswith(("object", "<U")))
    else:
        single = isinstance(photos, str | bytes | bytearray) or hasattr(photos, "read")
    return [photos] if single or not isinstance(photos, Iterable) else list(photos)


def digest_of(data: bytes) -> bytes:
    """Sixteen bytes that stand for a file's contents."""
    return hashlib.sha256(data).digest()[:16]


def file_name(photo: Photo) -> str | None:
    """The name of the photo's file without its folder, if it has one."""
    path = photo if isinstance(photo, str | os.PathLike) else getattr(photo, "name", getattr(photo, "filename", None))
    name = Path(path).name if isinstance(path, str | os.PathLike) else ""
    return name.encode(errors="replace").decode()[:255] or None


def _is_array(photo: object) -> bool:
    return isinstance(photo, np.ndarray) or (hasattr(photo, "numpy") and hasattr(photo, "ndim"))


def _from_pixels(array: Any) -> Image.Image:
    shape, kind = tuple(array.shape), str(array.dtype).removeprefix("torch.")
    if kind != "uint8":
        raise InputError(f"an array of pixels must be uint8, from 0 to 255, not {kind}")
    if 0 in shape or not (len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)):
        advice = "; move the channels last" if len(shape) == 3 and 0 < shape[0] <= 4 else ""
        raise InputError(
            f"an array of pixels is (height, width) or (height, width, 1 to 4 channels), not {shape}{advice}"
        )
    pixels = np.asarray(array if isinstance(array, np.ndarray) else array.numpy(force=True))
    return Image.fromarray(pixels[..., 0] if shape[2:] == (1,) else pixels)


def _from_file(file: Any) -> bytes:
    """From the start, as Pillow does, so that a file just written or already read gives its photo."""
    text_mode = InputError("the file is open as text; open it with mode 'rb'")
    try:
        with _reading:
            if hasattr(file, "seekable") and file.seekable():
                file.seek(0)
            data = file.read()
    except UnicodeDecodeError:
        raise text_mode from None
    except (OSError, ValueError) as error:
        raise InputError(f"the file is closed or cannot be read ({first_line(error)})") from None
    if isinstance(data, str):
        raise text_mode
    return bytes(data)
