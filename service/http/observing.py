"""Prometheus metrics and a log line for each request."""

import logging
import time
from collections.abc import Callable
from urllib.parse import quote

from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger(__name__)

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_METHODS = ("GET", "POST", "PUT", "DELETE")
_UNLOGGED = ("/healthz", "/readyz", "/metrics")


class Observer:
    """ASGI middleware. Metrics are labelled by route pattern, so users' names add no series."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry, admitted: Callable[[], float]) -> None:
        self._app = app
        labels = ["method", "route", "status"]
        self._seconds = Histogram(
            "hallucinate_request_seconds", "Time to answer.", labels, buckets=_BUCKETS, registry=registry
        )
        Gauge("hallucinate_requests_admitted", "Requests running or waiting.", registry=registry).set_function(admitted)
        ProcessCollector(registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, note_status)
        finally:
            seconds, route = time.perf_counter() - started, getattr(scope.get("route"), "path", "other")
            self._seconds.labels(scope["method"] if scope["method"] in _METHODS else "other", route, status).observe(
                seconds
            )
            if route not in _UNLOGGED:
                path = quote(scope["path"][:300], errors="replace")
                log.info("%s %s %s %d %.1f ms", time.strftime("%FT%T%z"), scope["method"], path, status, 1000 * seconds)
