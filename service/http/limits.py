"""What one request may ask for. docs/service.md lists these."""

import math

from data_cache.common.errors import InputError

MAX_BODY_BYTES = 256 * 2**20
MAX_CLASSES = 2000
MAX_SHOTS = 1000
MAX_PHOTOS = 2000
MAX_QUERIES = 20_000
MAX_SYNTHETIC = 10_000
MAX_DESCRIPTION = 2000
MAX_NAME = 128

MAX_VALUES = 100_000_000
MAX_JSON_VALUES = 20_000_000
MAX_FIT_WORK = 200_000_000_000
MAX_RANKED = 1_000_000

BODY_TOO_LARGE = f"the body is over {MAX_BODY_BYTES // 2**20} MB; send fewer or smaller photos at a time"


def check_product(most: int, advice: str = "ask for fewer", **factors: int) -> None:
    """Refuse a request whose sizes are each allowed, but not together."""
    if math.prod(factors.values()) > most:
        terms = " x ".join(f"{value:,} {name}" for name, value in factors.items())
        raise InputError(f"{terms} is over the limit of {most:,}; {advice}")


def check_fit(classes: int, shots: int, n_synthetic: int, width: int) -> None:
    """Bound the memory and the time of fitting a head."""
    rows = shots + classes * n_synthetic
    advice = "use fewer classes, shots or n_synthetic"
    check_product(MAX_VALUES, advice, features=rows, values=width)
    check_product(MAX_VALUES, advice, features=rows, classes=classes)
    check_product(MAX_FIT_WORK, advice, features=rows, classes=classes, values=width)
