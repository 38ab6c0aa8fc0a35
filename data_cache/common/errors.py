"""Errors that are the input's fault. Their message is one line, fit to show to the user."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message names the cause and, where there is one, the remedy."""


class MismatchError(InputError):
    """Two things that cannot be used together, because different backbones or models made them."""


@contextmanager
def blaming(subject: object) -> Iterator[None]:
    """Put `subject` (a file, a class, a field) in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{subject}: {error}") from None


def quote(name: str) -> str:
    """A user's name for something, on one line and of bounded length."""
    return repr(name if len(name) <= 120 else name[:117] + "...")


def listing(names: Iterable[str], most: int = 8) -> str:
    """`'a', 'b' and 3 more`."""
    everything = list(names)
    shown = ", ".join(map(quote, everything[:most]))
    return shown if len(everything) <= most else f"{shown} and {len(everything) - most} more"


def first_line(error: BaseException) -> str:
    """The gist of a library's exception."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
