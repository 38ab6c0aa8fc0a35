"""What decoding a photo would cost, told from its header. A blank photo of any size fits in a tiny file."""

from dataclasses import dataclass

from PIL import Image, JpegImagePlugin, TiffImagePlugin

from extractor.photos.decoding import opened
from extractor.photos.tiff import DeepTiff

# Bytes a pixel that `decode` holds at its peak, measured on photos that it also has to turn upright.
_BY_MODE = {"1": 6.5, "L": 2.5, "P": 6.5, "RGB": 8.5, "CMYK": 8.5}
_BY_FORMAT = {"WEBP": 16.5, "AVIF": 9, "HEIF": 9, "JPEG2000": 28, "PPM": 12}
_SLOWNESS = {"JPEG2000": 4}
_OTHER_MODE, _TRANSPARENT, _DEEP = 14, 16.5, 24

_MARGIN = 16  # Each row and column costs memory too, which counts in a photo that is one pixel wide.
_LARGEST_DRAFT = 1024  # No backbone asks JPEG's own downscaling for a longer side.


@dataclass(frozen=True)
class Cost:
    """`pixels` stands for the time, and `memory` is the peak in bytes."""

    pixels: int
    memory: int


def decoding_cost(data: bytes) -> Cost:
    """Errs on the high side. Raises the `InputError` that `decode` would, if the header is at fault."""
    with opened(data) as image:
        width, height = image.size
        if isinstance(image, TiffImagePlugin.TiffImageFile):  # A tile is decoded whole, even if it juts out.
            width = max(width, image.tag_v2.get(TiffImagePlugin.TILEWIDTH, 0))
            height = max(height, image.tag_v2.get(TiffImagePlugin.TILELENGTH, 0))
        pixels = (width + _MARGIN) * (height + _MARGIN)
        if isinstance(image, DeepTiff):
            return Cost(pixels, pixels * (_DEEP // 2 + 3 * image.page.samplesperpixel * image.page.bitspersample // 8))
        return Cost(pixels * _SLOWNESS.get(image.format or "", 1), round(pixels * _bytes_a_pixel(image, data)))


def _bytes_a_pixel(image: Image.Image, data: bytes) -> float:
    usual = _TRANSPARENT if image.has_transparency_data else _BY_MODE.get(image.mode, _OTHER_MODE)
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        shrink = next(factor for factor in (8, 4, 2, 1) if factor == 1 or min(image.size) >= factor * _LARGEST_DRAFT)
        return usual / shrink**2 + _held_coefficients(image, data)
    if isinstance(image, TiffImagePlugin.TiffImageFile):  # One strip may hold the whole photo, in a buffer of its own.
        return usual + sum(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) / 8
    if (image.format == "PNG" and data[24] == 16 and image.mode != "I;16") or image.info.get("bit_depth", 8) > 8:
        return _DEEP
    return max(usual, _BY_FORMAT.get(image.format or "", 0))


def _held_coefficients(image: JpegImagePlugin.JpegImageFile, data: bytes) -> float:
    """A JPEG in several scans is held at full size until the last of them, at two bytes a sample."""
    first_scan = image.fp.tell() - 8 - 2 * image.layers if image.fp else 0  # Where it starts if it has every channel.
    if data.startswith(b"\xff\xda", first_scan) and not image.info.get("progressive"):
        return 0
    samples = [across * down for _, across, down, _ in image.layer]
    return 2 * sum(samples) / max(samples)
