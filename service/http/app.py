"""The FastAPI application: routes, probes, the page, and how each kind of error is answered."""

import sqlite3
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from data_cache.common.devices import cores
from data_cache.common.errors import InputError, MismatchError
from hallucinator.model import Model
from service.http import openapi
from service.http.conditions import ConditionError
from service.http.editing import Editing
from service.http.guard import Guard
from service.http.observing import Observer
from service.http.operations import Operations
from service.http.replies import error_reply, json_reply
from service.http.reply_shapes import Error
from service.http.routes import add_routes
from service.http.store import NotFoundError, Store
from service.http.stored_routes import add_stored_routes
from service.http.workers import Workers

_STATIC = Path(__file__).with_name("static")
_PAGE_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; base-uri 'none'"


def create_app(
    model: Model, store: Store, *, key: str | None = None, hosts: Collection[str] = (), queue: int = 64
) -> FastAPI:
    """`queue` requests may wait for a worker. Without a `key`, only `hosts` and local names are answered."""
    workers, registry = Workers(cores(), queue), CollectorRegistry()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        workers.close()
        store.close()  # Here, because uvicorn ends the process by raising the signal again once it has stopped.

    app = FastAPIOffline(
        title="feature-hallucinator",
        summary="Add a class to an image classifier from a few photos, an attribute row or a sentence.",
        version=version("feature-hallucinator"),
        lifespan=lifespan,
        redoc_url=None,
        static_url="/static/reference",
        telemetry={"tracing": False, "metrics": False, "logs": False},  # `Observer` does these.
        redirect_slashes=False,
        responses={"4XX": {"model": Error}, 503: {"model": Error}},
    )
    app.state.workers = workers
    add_routes(app, operations := Operations(model, store))
    add_stored_routes(app, Editing(operations))

    @app.get("/healthz")
    async def healthz() -> Response:
        """The process is alive."""
        return json_reply({"status": "ok"})

    @app.get("/readyz")
    async def readyz() -> Response:
        """The model is loaded and there is room for another request."""
        with workers.place():
            return json_reply({"status": "ready"})

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_STATIC / "index.html", headers={"Content-Security-Policy": _PAGE_POLICY})

    app.mount("/static", StaticFiles(directory=_STATIC))
    for kind in (InputError, HTTPException, RequestValidationError, ClientDisconnect, sqlite3.OperationalError):
        app.add_exception_handler(kind, _answer_error)
    app.add_middleware(Guard, key=key, hosts=hosts)
    app.add_middleware(Observer, registry=registry, admitted=lambda: workers.admitted)
    document = openapi.document(app, model, keyed=bool(key))
    app.openapi = lambda: document  # type: ignore[method-assign]
    return app


async def _answer_error(_: Request, error: Exception) -> Response:
    match error:
        case NotFoundError():
            return error_reply(404, str(error))
        case ConditionError():
            return error_reply(412, str(error))
        case MismatchError():
            return error_reply(409, str(error))
        case HTTPException(status_code=status):
            return error_reply(status, error.detail, error.headers)
        case RequestValidationError():
            first = error.errors()[0]
            return error_reply(422, f"{first['loc'][-1]}: {first['msg']}")
        case ClientDisconnect():
            return error_reply(499, "the client hung up")
        case sqlite3.OperationalError():
            return error_reply(503, f"the classifier store is unavailable: {error}", {"Retry-After": "5"})
        case _:
            return error_reply(422, str(error))
