"""Where work is kept between runs, so that it need not be done twice. Anything there may be deleted at any time."""

import os
from pathlib import Path

CACHE_VARIABLE = "HALLUCINATE_CACHE"


def cache_folder() -> Path:
    """The folder that the variable names, or else the system's usual place. It may be absent, or read-only."""
    from platformdirs import user_cache_path

    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("feature-hallucinator", appauthor=False))
