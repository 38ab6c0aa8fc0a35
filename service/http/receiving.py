"""Reading a request's body from the client, counting its bytes as they arrive."""

import asyncio
from collections.abc import AsyncGenerator, Callable

from fastapi import HTTPException, Request
from starlette.formparsers import MultiPartException, MultiPartParser

from data_cache.common.errors import InputError, quote
from service.http import limits
from service.http.bodies import Body, Upload


async def receive(request: Request, count: Callable[[int], None]) -> Body:
    """Read the whole body. `count` is told the size of each piece, and raises if there is no room for it."""
    loop = asyncio.get_running_loop()
    latest, announced = loop.time() + limits.UPLOAD_SECONDS, int(request.headers.get("content-length", 0))

    async def pieces() -> AsyncGenerator[bytes]:
        size = 0
        async for piece in request.stream():
            if (size := size + len(piece)) > limits.MAX_BODY_BYTES:
                raise HTTPException(413, limits.BODY_TOO_LARGE)
            count(len(piece))
            if piece and size != announced:
                deadline.reschedule(min(latest, loop.time() + limits.IDLE_SECONDS))
            yield piece

    try:
        async with asyncio.timeout(limits.IDLE_SECONDS) as deadline:
            if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                form = _Form(
                    request.headers, pieces(), max_files=limits.MAX_PHOTOS, max_part_size=limits.MAX_BODY_BYTES
                )
                return Body(b"", await form.parts())
            data = bytearray()
            async for piece in pieces():
                data += piece
            return Body(data)
    except TimeoutError:
        reason = f"the body stopped for {limits.IDLE_SECONDS} seconds, or took more than {limits.UPLOAD_SECONDS} in all"
        raise HTTPException(408, reason, {"Connection": "close"}) from None


class _Form(MultiPartParser):
    """Starlette's parser, except that it needs no disk and notices a form that is cut short."""

    spool_max_size = limits.MAX_BODY_BYTES
    _ended = False

    def on_end(self) -> None:
        self._ended = True

    async def parts(self) -> list[tuple[str, str | Upload]]:
        """Each part's name and contents, in order."""
        try:
            form = await self.parse()
        except MultiPartException as error:
            raise InputError(f"the form cannot be read: {error.message}") from None
        if not self._ended:
            raise InputError("the form is cut short: its closing boundary is missing")
        parts: list[tuple[str, str | Upload]] = []
        for name, value in form.multi_items():
            if isinstance(value, str):
                parts.append((name, value))
            else:
                parts.append((name, upload := Upload(await value.read())))
                upload.name, upload.filename = value.filename, quote(value.filename or name)
                await value.close()
        return parts
