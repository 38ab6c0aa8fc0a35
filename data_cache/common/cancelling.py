"""Stopping work that nobody waits for. A thread cannot be stopped from outside, so long loops ask as they go."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar

_signal: ContextVar[threading.Event | None] = ContextVar("signal", default=None)


@contextmanager
def cancelled_by(signal: threading.Event) -> Iterator[None]:
    """Once `signal` is set, `stop_if_cancelled` raises in this block, on this thread."""
    token = _signal.set(signal)
    try:
        yield
    finally:
        _signal.reset(token)


def stop_if_cancelled() -> None:
    """Raise `CancelledError` if the work has been called off. Outside `cancelled_by`, it does nothing."""
    if (signal := _signal.get()) is not None and signal.is_set():
        raise CancelledError
