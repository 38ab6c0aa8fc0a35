"""What one request may ask for. docs/service.md lists these.

A few bytes can ask for a great deal of work. So each cost is worked out before it is paid, and held to an allowance
that any request has, or to a multiple of what the request brought if that is more.
"""

import math
from collections.abc import Iterable

from data_cache.common.cancelling import stop_if_cancelled
from data_cache.common.errors import InputError
from extractor.photos.cost import decoding_cost

MAX_HEAD_BYTES = 2**16
MAX_BODY_BYTES = 1024 * 2**20  # 20,000 vectors of the default backbone are 830 MB when each number has all its digits.
MAX_HELD_BYTES = 2 * MAX_BODY_BYTES  # The bodies of all the requests in progress.
IDLE_SECONDS = 15
UPLOAD_SECONDS = 900

MAX_CLASSES = 2000
MAX_SHOTS = 1000
MAX_PHOTOS = 2000
MAX_QUERIES = 20_000
MAX_VECTORS = 200_000
MAX_SYNTHETIC = 10_000
MAX_ATTRIBUTES = 10_000
MAX_DESCRIPTION = 2000
MAX_NAME = 128
MAX_TO_LABEL = 200

MAX_JSON_VALUES = 500_000
MAX_JSON_CONTAINERS = 50_000
MAX_VALUES = 100_000_000
MAX_FIT_WORK = 200_000_000_000
MAX_RANKED = 1_000_000

PHOTO_MEMORY, PHOTO_MEMORY_A_BYTE = 460_000_000, 45
PIXELS, PIXELS_A_BYTE = 500_000_000, 300
MEMORY, MEMORY_A_VALUE = 420_000_000, 84
_LEAST_WIDTH = 128  # However narrow the features are, hallucinating them takes a hidden layer of about this width.

BODY_TOO_LARGE = f"the body is over {MAX_BODY_BYTES // 2**20} MB; send fewer or smaller photos at a time"


def check_product(most: int, advice: str = "ask for fewer", **factors: int) -> None:
    """Refuse a request whose sizes are each allowed, but not together."""
    if math.prod(factors.values()) > most:
        terms = " x ".join(f"{value:,} {name}" for name, value in factors.items())
        raise InputError(f"{terms} is over the limit of {most:,}; {advice}")


def check_json(values: int, containers: int) -> None:
    """Bound the parsing of what a body holds besides its vectors."""
    advice = "send fewer; those in `features` do not count, if it is a list of lists of numbers"
    check_product(MAX_JSON_VALUES, advice, values=values)
    check_product(MAX_JSON_CONTAINERS, advice, **{"lists and objects": containers})


def check_photos(photos: Iterable[tuple[str, bytes]]) -> None:
    """Bound the memory that each named photo decodes to, and the time that they take together."""
    named, pixels = list(photos), 0
    check_product(MAX_PHOTOS, "send fewer at a time", photos=len(named))
    for name, data in named:
        stop_if_cancelled()
        try:
            cost = decoding_cost(data)
        except InputError:
            continue  # Decoding fails as early, and its error names the class too.
        if cost.memory > (most := max(PHOTO_MEMORY, PHOTO_MEMORY_A_BYTE * len(data))):
            raise InputError(
                f"{name}: decoding its {cost.pixels / 1e6:,.0f} megapixels would take {cost.memory / 1e6:,.0f} MB, "
                f"over the limit of {most / 1e6:,.0f} MB for a file of its size; send it smaller, or as a JPEG"
            )
        pixels += cost.pixels
    if pixels > (most := PIXELS + PIXELS_A_BYTE * sum(len(data) for _, data in named)):
        raise InputError(
            f"the photos decode to {pixels / 1e6:,.0f} megapixels, over the limit of {most / 1e6:,.0f} "
            "for files of their size; send fewer at a time"
        )


def fit_bytes(classes: int, shots: int, n_synthetic: int, width: int) -> int:
    """The memory that fitting a head takes: copies of the features, of their logits, and of the weights."""
    rows = shots + classes * n_synthetic
    return 4 * (3 * rows * max(width, _LEAST_WIDTH) + 7 * rows * classes + 12 * classes * width)


def check_fit(classes: int, shots: int, n_synthetic: int, width: int, own_bytes: int = 0) -> None:
    """Bound the memory and the time of fitting a head. `own_bytes` is what the model's own classes take."""
    rows = shots + classes * n_synthetic
    advice = "use fewer classes, shots or n_synthetic"
    check_product(MAX_VALUES, advice, features=rows, values=width)
    check_product(MAX_VALUES, advice, features=rows, classes=classes)
    check_product(MAX_FIT_WORK, advice, features=rows, classes=classes, values=width)
    _check_memory(fit_bytes(classes, shots, n_synthetic, width), shots * width, advice, 2 * own_bytes)


def check_augment(classes: int, shots: int, n_synthetic: int, width: int) -> None:
    """Bound the memory of hallucinating: copies of the features, of the shots, and of each class's centre."""
    needed = 4 * (2 * classes * n_synthetic + 6 * shots + 12 * classes) * max(width, _LEAST_WIDTH)
    _check_memory(needed, shots * width, "ask for fewer classes at a time, or a smaller n_synthetic")


def _check_memory(needed: int, values_given: int, advice: str, at_least: int = 0) -> None:
    if needed > (most := max(MEMORY, MEMORY_A_VALUE * values_given, at_least)):
        raise InputError(
            f"the request would take {needed / 1e6:,.0f} MB, which is over the limit of {most / 1e6:,.0f} MB; {advice}"
        )
