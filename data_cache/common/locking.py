"""One job at a time on one output."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)


def beside(output: Path, suffix: str) -> Path:
    """A hidden path next to `output`, for a job's working state."""
    output = output.resolve()
    return output.with_name(f".{output.name}.{suffix}")


@contextmanager
def exclusive(output: Path) -> Iterator[None]:
    """Wait for any other job on `output`. The system releases the lock of a job that is killed."""
    output.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(beside(output, "lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.warning("Waiting for another job that is writing %s", output)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
