"""The bounded pool in which compute runs, off the event loop."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch
from fastapi import HTTPException

from service.http.limits import MAX_BODY_BYTES

T = TypeVar("T")

_MOST_BYTES = 4 * MAX_BODY_BYTES


class Workers:
    """One thread a core, each computing on that core alone: so no answer depends on what else is running.

    Only the event loop admits requests, so the counts need no lock.
    """

    def __init__(self, threads: int, queue: int) -> None:
        torch.set_num_threads(1)  # For what the event loop answers itself.
        self._executor = ThreadPoolExecutor(threads, "compute", torch.set_num_threads, (1,))
        self._capacity = threads + queue
        self.admitted = self._bytes = 0

    @contextmanager
    def place(self, n_bytes: int) -> Iterator[None]:
        """Hold a place from before a request's body is read until it is answered."""
        if self.admitted >= self._capacity or self._bytes + n_bytes > _MOST_BYTES:
            raise HTTPException(503, "the service is busy; try again in a moment", {"Retry-After": "1"})
        self.admitted += 1
        self._bytes += n_bytes
        try:
            yield
        finally:
            self.admitted -= 1
            self._bytes -= n_bytes

    async def run(self, job: Callable[[], T]) -> T:
        """Run `job` on a worker."""
        return await asyncio.get_running_loop().run_in_executor(self._executor, job)

    def close(self) -> None:
        """Finish what has been started."""
        self._executor.shutdown()
