"""Names in URLs: one spelling for each, and none that would be read as another."""

import re
import unicodedata
from urllib.parse import unquote_to_bytes

from data_cache.common.errors import InputError, quote
from service.http.limits import MAX_NAME


def check_name(name: str) -> None:
    """Refuse a classifier's name that no URL can address. Clients resolve `.` and `..` before they send a path."""
    unprintable = any(unicodedata.category(character) in ("Cc", "Cs") for character in name)
    if name in (".", "..") or "/" in name or unprintable or not 0 < len(name) <= MAX_NAME:
        raise InputError(
            f"a classifier cannot be called {quote(name)}; "
            f"a name is one line of 1 to {MAX_NAME} characters, without '/', and is not '.' or '..'"
        )


def path_fault(raw_path: bytes) -> str | None:
    """Why the router would take this path for another, if it would.

    It decodes `%2F` before it splits the path, reads every byte that is not UTF-8 as the same character,
    and overlooks a line break at the end.
    """
    if b"%" not in raw_path:
        return None
    if re.match(rb"/classifiers/[^/]*%2[fF]", raw_path):
        return "a classifier's name cannot hold '/'"
    try:
        path = unquote_to_bytes(raw_path).decode()
    except UnicodeDecodeError:
        return "names in a URL must be percent-encoded as UTF-8"
    return "names in a URL cannot hold control characters" if re.search(r"[\x00-\x1f]", path) else None
