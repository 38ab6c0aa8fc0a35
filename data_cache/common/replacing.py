"""Deciding whether a command may replace what stands at its output.

A command replaces an earlier version of the same work without asking. Anything else is someone's other work, and
needs `--overwrite`.
"""

from collections.abc import Iterable
from pathlib import Path

from data_cache.common.errors import InputError, listing
from data_cache.common.names import canonical


def is_most(shared: int, total: int) -> bool:
    """Whether `shared` is at least half of `total`."""
    return 2 * shared >= total


def keeps_most_classes(earlier: Iterable[str], now: Iterable[str]) -> bool:
    """Whether at least half of the earlier class names are still there."""
    before = set(map(canonical, earlier))
    return is_most(len(before & set(map(canonical, now))), len(before))


def other_work(path: Path, what: str, classes: Iterable[str]) -> InputError:
    """The refusal to replace `what`, such as "a model of other classes", at `path`."""
    return InputError(f"{path} is {what} ({listing(classes, 3)}); choose another output, or add --overwrite")
