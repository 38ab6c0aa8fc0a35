"""How every route is answered: its work, parsing included, goes to the pool, unless the hand-over would take longer."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from data_cache.common.errors import InputError, listing
from service.http.bodies import Body
from service.http.receiving import receive
from service.http.replies import json_reply
from service.http.workers import Workers


async def answer(
    request: Request,
    work: Callable[[Body], Any],
    is_instant: Callable[[Body], bool] | None = None,
    in_url: Collection[str] = (),
) -> Response:
    """`work` returns a reply, or what to send as JSON. `in_url` are the query parameters that the route takes."""

    def job() -> Response:
        result = work(body)
        return result if isinstance(result, Response) else json_reply(result)

    if request.scope["query_string"] and (stray := request.query_params.keys() - in_url):
        raise InputError(f"{listing(sorted(stray))}: options go in the body, not in the URL")
    workers: Workers = request.app.state.workers
    with ExitStack() as place:
        body = await receive(request, place.enter_context(workers.place()))
        instant = is_instant and body.is_small and is_instant(body)
        reply = job() if instant else await workers.run(job, request.receive)
        return _Holding(reply, place.pop_all()) if isinstance(reply, StreamingResponse) else reply


class _Holding(Response):
    """A reply that is encoded while it is sent. It holds memory until then, so it keeps its request's place."""

    def __init__(self, reply: Response, place: ExitStack) -> None:
        super().__init__()
        self._reply, self._place = reply, place

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._place:
            await self._reply(scope, receive, send)
