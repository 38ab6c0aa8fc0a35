"""The HTTP routes. Each hands its work, parsing included, to the pool, unless the hand-over would take longer."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from data_cache.common.errors import InputError, listing
from hallucinator.evidence import MAX_LABEL_LENGTH
from service.http import schemas
from service.http.bodies import Body
from service.http.conditions import Condition, etag
from service.http.openapi import body_of
from service.http.operations import Operations
from service.http.receiving import receive
from service.http.replies import NPZ, file_reply, json_reply, npz_reply
from service.http.schemas import (
    AugmentReply,
    AugmentRequest,
    ClassEvidence,
    ClassifierSummary,
    ClassifyReply,
    ClassifyRequest,
    Features,
    FitRequest,
    Photos,
    PlotRequest,
)
from service.http.workers import Workers

Name = Annotated[schemas.Name, Path(examples=["birds"])]
Label = Annotated[str, Path(max_length=4 * MAX_LABEL_LENGTH, examples=["wren"])]  # Decomposed, it is longer.
Format = Annotated[Literal["json", "npz"], Query(description=f"Or send `Accept: {NPZ}`.")]


def add_routes(app: FastAPI, operations: Operations, workers: Workers) -> None:
    """Everything but the probes and the page."""

    async def answer(
        request: Request,
        work: Callable[[Body], Any],
        is_instant: Callable[[Body], bool] | None = None,
        in_url: Collection[str] = (),
    ) -> Response:
        def job() -> Response:
            result = work(body)
            return result if isinstance(result, Response) else json_reply(result)

        if request.scope["query_string"] and (stray := request.query_params.keys() - in_url):
            raise InputError(f"{listing(sorted(stray))}: options go in the body, not in the URL")
        with ExitStack() as place:
            body = await receive(request, place.enter_context(workers.place()))
            instant = is_instant and body.is_small and is_instant(body)
            reply = job() if instant else await workers.run(job, request.receive)
            return _Holding(reply, place.pop_all()) if isinstance(reply, StreamingResponse) else reply

    @app.post("/classify", response_model=ClassifyReply, openapi_extra=body_of(ClassifyRequest))
    async def classify(request: Request) -> Response:
        """Classify photos or vectors, among classes given here or those of a stored classifier."""
        request.scope["route"] = plain  # Metrics are labelled by it, and only FastAPI's routes set it themselves.
        return await answer(
            request,
            lambda body: {"predictions": operations.classify(body.parse(ClassifyRequest))},
            lambda body: operations.is_instant(body.peek(ClassifyRequest)),
        )

    # FastAPI's route describes /classify in the reference, and this plain one answers it, with less work of its own.
    plain = Route("/classify", classify, methods=["POST"])
    app.router.routes.insert(0, plain)

    @app.post(
        "/augment",
        response_model=AugmentReply,
        responses={200: {"content": {NPZ: {}}}},
        openapi_extra=body_of(AugmentRequest),
    )
    async def augment(request: Request, format: Format = "json") -> Response:
        """Hallucinate backbone vectors for each class."""
        as_json = format == "json" and "npz" not in request.headers.get("accept", "")

        def work(body: Body) -> Any:
            asked = body.parse(AugmentRequest)
            features = operations.augment(asked)
            if not as_json:
                return npz_reply(features, asked.seed)
            return {
                "classes": [{"label": label, "features": rows} for label, rows in features.items()],
                "seed": asked.seed,
            }

        return await answer(request, work, in_url=["format"])

    @app.post("/embed", response_model=Features, openapi_extra=body_of(Photos))
    async def embed(request: Request) -> Response:
        """The backbone's vector for each photo."""
        return await answer(request, lambda body: {"features": operations.model.embed(body.parse(Photos).images)})

    @app.post("/plot", openapi_extra=body_of(PlotRequest))
    async def plot(request: Request) -> Response:
        """Points in a plane for the classes' real and hallucinated features, and for the queries."""
        return await answer(request, lambda body: operations.plot(body.parse(PlotRequest)))

    @app.get("/model")
    async def model(request: Request) -> Response:
        """What is loaded, the evidence that it accepts, and its attribute names."""
        return await answer(request, lambda _: operations.model.summary())

    @app.get("/classifiers", response_model=dict[Literal["classifiers"], list[ClassifierSummary]])
    async def list_classifiers(request: Request) -> Response:
        """Every stored classifier."""
        store = operations.store
        return await answer(
            request, lambda _: {"classifiers": [operations.describe(*each) for each in store.summaries().items()]}
        )

    @app.put("/classifiers/{name}", response_model=ClassifierSummary, openapi_extra=body_of(FitRequest))
    async def put_classifier(request: Request, name: Name) -> Response:
        """Fit a classifier and store it, replacing any of that name."""
        condition = Condition.of(request.headers)
        return await answer(request, lambda body: _tagged(operations.put(name, body.parse(FitRequest), condition)))

    @app.get("/classifiers/{name}", response_model=ClassifierSummary)
    async def get_classifier(request: Request, name: Name) -> Response:
        """A stored classifier's summary."""
        return await answer(request, lambda _: _tagged(operations.describe(name, operations.store.summary(name))))

    @app.delete("/classifiers/{name}", status_code=204)
    async def delete_classifier(request: Request, name: Name) -> Response:
        """Delete a stored classifier."""
        await answer(request, lambda _: operations.store.delete(name, Condition.of(request.headers)))
        return Response(status_code=204)

    @app.post("/classifiers/{name}/refit", response_model=ClassifierSummary)
    async def refit(request: Request, name: Name) -> Response:
        """Fit a `stale` classifier again from its evidence, with the model that is loaded now."""
        return await answer(request, lambda _: _tagged(operations.refit(name, Condition.of(request.headers))))

    @app.get(
        "/classifiers/{name}/file",
        response_class=Response,
        responses={200: {"content": {"application/octet-stream": {}}}},
    )
    async def get_file(request: Request, name: Name) -> Response:
        """The file that `Classifier.load` reads."""

        def work(_: Body) -> Response:
            revision, data = operations.store.file(name)
            return file_reply(data, "classifier.safetensors", {"ETag": etag(revision)})

        return await answer(request, work)

    @app.get("/classifiers/{name}/classes")
    async def get_classes(request: Request, name: Name) -> Response:
        """A stored classifier's evidence, with photos as vectors, in the form that requests take."""

        def work(_: Body) -> Response:
            revision, evidence = operations.classes(name)
            return json_reply(evidence, headers={"ETag": etag(revision)})

        return await answer(request, work)

    @app.put(
        "/classifiers/{name}/classes/{label:path}",
        response_model=ClassifierSummary,
        openapi_extra=body_of(ClassEvidence),
    )
    async def put_class(request: Request, name: Name, label: Label) -> Response:
        """Add or replace one class. The others' photos are not needed."""
        condition = Condition.of(request.headers)
        return await answer(
            request, lambda body: _tagged(operations.put_class(name, label, body.parse(ClassEvidence), condition))
        )

    @app.delete("/classifiers/{name}/classes/{label:path}", response_model=ClassifierSummary)
    async def delete_class(request: Request, name: Name, label: Label) -> Response:
        """Remove one class."""
        condition = Condition.of(request.headers)
        return await answer(request, lambda _: _tagged(operations.delete_class(name, label, condition)))


def _tagged(summary: dict[str, Any]) -> Response:
    """A classifier's summary, with its revision as the `ETag`."""
    return json_reply(summary, headers={"ETag": etag(summary["revision"])})


class _Holding(Response):
    """A reply that is encoded while it is sent. It holds memory until then, so it keeps its request's place."""

    def __init__(self, reply: Response, place: ExitStack) -> None:
        super().__init__()
        self._reply, self._place = reply, place

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._place:
            await self._reply(scope, receive, send)
