"""Deciding whether a command may replace what stands at its output.

A command replaces an earlier version of the same work without asking. Anything else is someone's other work, and
needs `--overwrite`.
"""

from collections.abc import Iterable
from pathlib import Path

from data_cache.common.errors import InputError, listing
from data_cache.common.names import canonical


def mostly_shared(shared: int, one_size: int, other_size: int) -> bool:
    """Whether two collections with `shared` members in common overlap in at least half of the smaller."""
    return 2 * shared >= min(one_size, other_size)


def share_most_classes(one: Iterable[str], other: Iterable[str]) -> bool:
    """Whether two lists of class names could be those of one data set, before and after a change."""
    first, second = set(map(canonical, one)), set(map(canonical, other))
    return mostly_shared(len(first & second), len(first), len(second))


def other_work(path: Path, what: str, classes: Iterable[str]) -> InputError:
    """The refusal to replace `what`, such as "a model of other classes", at `path`."""
    return InputError(f"{path} is {what} ({listing(classes, 3)}); choose another output, or add --overwrite")
