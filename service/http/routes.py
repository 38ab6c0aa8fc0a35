"""The routes that compute an answer and store nothing."""

from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query, Request, Response
from starlette.routing import Route

from hallucinator.scoring.scores import Scores
from service.http.answering import answer
from service.http.bodies import Body
from service.http.openapi import LabelInUrl, body_of
from service.http.operations import Operations
from service.http.replies import NPZ, npz_reply
from service.http.reply_shapes import AugmentReply, ClassifyReply, EmbedReply
from service.http.schemas import AugmentRequest, ClassifyRequest, Photos, PlotRequest, ScoreRequest

Format = Annotated[Literal["json", "npz"], Query(description=f"Or send `Accept: {NPZ}`.")]


def add_routes(app: FastAPI, operations: Operations) -> None:
    """Classifying, scoring, hallucinating and embedding."""

    @app.post("/classify", response_model=ClassifyReply, openapi_extra=body_of(ClassifyRequest))
    async def classify(request: Request) -> Response:
        """Classify photos or vectors, among classes given here or those of a stored classifier."""
        request.scope["route"] = plain  # Metrics are labelled by it, and only FastAPI's routes set it themselves.
        return await answer(
            request,
            lambda body: operations.classify(body.parse(ClassifyRequest)),
            lambda body: operations.is_instant(body.peek(ClassifyRequest)),
        )

    # FastAPI's route describes /classify in the reference, and this plain one answers it, with less work of its own.
    plain = Route("/classify", classify, methods=["POST"])
    app.router.routes.insert(0, plain)

    @app.post("/score", response_model=Scores, openapi_extra=body_of(ScoreRequest))
    async def score(request: Request) -> Response:
        """Accuracy with its interval, the confusions, the worst mistakes, and labels that are probably wrong."""
        return await answer(request, lambda body: operations.score(body.parse(ScoreRequest)))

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

    @app.post("/embed", response_model=EmbedReply, openapi_extra=body_of(Photos))
    async def embed(request: Request) -> Response:
        """The backbone's vector for each photo."""
        return await answer(request, lambda body: operations.embed(body.parse(Photos)))

    @app.post("/plot", openapi_extra=body_of(PlotRequest))
    async def plot(request: Request) -> Response:
        """Points in a plane for the classes' real and hallucinated features, and for the queries."""
        return await answer(request, lambda body: operations.plot(body.parse(PlotRequest)))

    @app.get("/model")
    async def model(request: Request) -> Response:
        """What is loaded, the evidence that it accepts, and its attribute names."""
        return await answer(request, lambda _: operations.model.summary())

    @app.get("/model/classes/{label:path}")
    async def base_class(request: Request, label: LabelInUrl) -> Response:
        """The `attributes` of one of the model's own classes."""
        return await answer(request, lambda _: operations.base_class(label))
