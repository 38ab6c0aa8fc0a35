"""The settings by which a photo becomes a network's input."""

from dataclasses import dataclass

from extractor.options import Framing

BIT_DEPTHS = (8, 10, 12, 14, 16)
REDUCING_GAP = 3
"""A large photo is averaged in blocks down to this many times its final size, and only then resampled."""

Range = tuple[float, float]
Ranges = tuple[tuple[str, float, float], ...]


@dataclass(frozen=True)
class Preprocessing:
    """How a photo becomes the network's input.

    `bit_depth` is how many bits of a 16-bit file's samples reach white. `ranges` has the values of black and white for
    each type of float, signed or 32-bit file. With `mirror`, a photo's vector is averaged with its mirror image's.
    """

    size: int
    framing: Framing = "crop"
    crop_fraction: float = 1.0
    interpolation: str = "bicubic"
    bit_depth: int = 16
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    mirror: bool = False
    ranges: Ranges = ()
