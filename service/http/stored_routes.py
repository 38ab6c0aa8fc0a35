"""The routes under /classifiers. Every write honours `If-Match` and `If-None-Match`."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Path, Request, Response

from service.http import schemas
from service.http.answering import answer
from service.http.bodies import Body
from service.http.conditions import Condition, etag
from service.http.editing import Editing
from service.http.openapi import LabelInUrl, body_of
from service.http.replies import file_reply, json_reply
from service.http.reply_shapes import ClassifierSummary, ExamplesReply
from service.http.schemas import Amendment, ClassEvidence, Move, StoreRequest
from service.http.store import Summary

Name = Annotated[schemas.Name, Path(examples=["birds"])]
ExampleId = Annotated[str, Path(max_length=64, examples=["5f0c2a91be47"])]

_ONE = "/classifiers/{name}"
_CLASS, _EXAMPLE = _ONE + "/classes/{label:path}", _ONE + "/examples/{id}"
_FILE: dict[str, Any] = {"response_class": Response, "responses": {200: {"content": {"application/octet-stream": {}}}}}


def add_stored_routes(app: FastAPI, editing: Editing) -> None:
    """A classifier's revision is the `ETag` of every reply that shows or changes it."""
    store = editing.store

    @app.get("/classifiers", response_model=dict[Literal["classifiers"], list[ClassifierSummary]])
    async def list_classifiers(request: Request) -> Response:
        """Every stored classifier."""
        return await answer(
            request, lambda _: {"classifiers": [editing.describe(*each) for each in store.summaries().items()]}
        )

    @app.put(_ONE, response_model=ClassifierSummary, openapi_extra=body_of(StoreRequest))
    async def put_classifier(request: Request, name: Name) -> Response:
        """Fit a classifier and store it, replacing any of that name."""
        return await _summary(request, lambda body, condition: editing.put(name, body.parse(StoreRequest), condition))

    @app.get(_ONE, response_model=ClassifierSummary)
    async def get_classifier(request: Request, name: Name) -> Response:
        """A stored classifier's summary."""
        return await _summary(request, lambda *_: editing.describe(name, store.summary(name)))

    @app.patch(_ONE, response_model=ClassifierSummary, openapi_extra=body_of(Amendment))
    async def amend_classifier(request: Request, name: Name) -> Response:
        """Rename a stored classifier, or change its frequencies, its heap or whether it holds thumbnails."""
        return await _summary(request, lambda body, condition: editing.amend(name, body.parse(Amendment), condition))

    @app.delete(_ONE, status_code=204)
    async def delete_classifier(request: Request, name: Name) -> Response:
        """Delete a stored classifier."""
        await answer(request, lambda _: store.delete(name, Condition.of(request.headers)))
        return Response(status_code=204)

    @app.post(f"{_ONE}/refit", response_model=ClassifierSummary)
    async def refit(request: Request, name: Name) -> Response:
        """Fit a `stale` classifier again from its evidence, with the model that is loaded now."""
        return await _summary(request, lambda _, condition: editing.refit(name, condition))

    @app.get(f"{_ONE}/file", **_FILE)
    async def get_file(request: Request, name: Name) -> Response:
        """The file that `Classifier.load` reads."""
        return await answer(request, lambda _: _file(*store.file(name), "classifier.safetensors"))

    @app.get(f"{_ONE}/onnx", **_FILE)
    async def get_onnx(request: Request, name: Name) -> Response:
        """One ONNX file from pixels to answers, as `hallucinate export` writes it."""
        return await answer(request, lambda _: _file(*editing.onnx_file(name), "classifier.onnx"))

    @app.get(f"{_ONE}/classes")
    async def get_classes(request: Request, name: Name) -> Response:
        """A stored classifier's evidence, with photos as vectors, in the form that requests take."""
        return await answer(request, lambda _: _tagged(*editing.classes(name)))

    @app.put(_CLASS, response_model=ClassifierSummary, openapi_extra=body_of(ClassEvidence))
    async def put_class(request: Request, name: Name, label: LabelInUrl) -> Response:
        """Add or replace one class. The others' photos are not needed."""
        return await _summary(
            request,
            lambda body, condition: editing.teach(name, label, body.parse(ClassEvidence), condition, join=False),
        )

    @app.post(_CLASS, response_model=ClassifierSummary, openapi_extra=body_of(ClassEvidence))
    async def extend_class(request: Request, name: Name, label: LabelInUrl) -> Response:
        """Join evidence to a class, making the class if need be."""
        return await _summary(
            request, lambda body, condition: editing.teach(name, label, body.parse(ClassEvidence), condition, join=True)
        )

    @app.delete(_CLASS, response_model=ClassifierSummary)
    async def delete_class(request: Request, name: Name, label: LabelInUrl) -> Response:
        """Remove one class."""
        return await _summary(request, lambda _, condition: editing.delete_class(name, label, condition))

    @app.get(f"{_ONE}/examples", response_model=ExamplesReply)
    async def list_examples(request: Request, name: Name) -> Response:
        """Each shot's id, class, file name and thumbnail."""
        return await answer(request, lambda _: _tagged(*editing.examples(name)))

    @app.patch(_EXAMPLE, response_model=ClassifierSummary, openapi_extra=body_of(Move))
    async def move_example(request: Request, name: Name, id: ExampleId) -> Response:
        """Move one shot to another class, making the class if need be."""
        return await _summary(
            request, lambda body, condition: editing.move_example(name, id, body.parse(Move).label, condition)
        )

    @app.delete(_EXAMPLE, response_model=ClassifierSummary)
    async def delete_example(request: Request, name: Name, id: ExampleId) -> Response:
        """Remove one shot. A class that is left with no evidence goes too."""
        return await _summary(request, lambda _, condition: editing.move_example(name, id, None, condition))


async def _summary(request: Request, work: Callable[[Body, Condition], Summary]) -> Response:
    def tagged(body: Body) -> Response:
        summary = work(body, Condition.of(request.headers))
        return _tagged(summary["revision"], summary)

    return await answer(request, tagged)


def _tagged(revision: str, content: Any) -> Response:
    return json_reply(content, headers={"ETag": etag(revision)})


def _file(revision: str, data: bytes, filename: str) -> Response:
    return file_reply(data, filename, {"ETag": etag(revision)})
