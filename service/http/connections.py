"""Dropping connections that hold on to the server and make no progress. uvicorn alone would keep them for ever."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from service.http import limits


class Connection(HttpToolsProtocol):
    """Watches for a head that never ends and for a reply that nobody reads. `receiving` watches the body."""

    _steps = 0  # Heads read, replies finished, and times that the client caught up with a reply.
    _head_bytes: int | None = None  # None unless a head is being read.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._look(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if (self._head_bytes or 0) > limits.MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's URL and headers are too long.")

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._steps += 1
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        self._steps += 1
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._steps += 1
        super().resume_writing()

    def _look(self, before: tuple[int, int] | None) -> None:
        """Drop the connection if it is the client's turn, and nothing has happened since the last look."""
        unsent = self.transport.get_write_buffer_size()
        clients_turn = unsent or self.cycle is None or self.cycle.response_complete
        if clients_turn and (self._steps, unsent) == before:
            self.transport.abort()
        else:
            self._timer = self.loop.call_later(limits.IDLE_SECONDS, self._look, (self._steps, unsent))
