"""The OpenAPI document: request bodies, which the routes parse themselves, and examples that fit the model."""

import base64
import io
from typing import Annotated, Any

import numpy as np
from fastapi import FastAPI, Path
from fastapi.openapi.utils import get_openapi
from PIL import Image
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from hallucinator.evidence import MAX_LABEL_LENGTH
from hallucinator.model import Model
from service.http import schemas

LabelInUrl = Annotated[str, Path(max_length=4 * MAX_LABEL_LENGTH, examples=["wren"])]  # Decomposed, it is longer.

_REFERENCE = "#/components/schemas/{model}"
_SHAPES: tuple[type[BaseModel], ...] = (
    schemas.Amendment,
    schemas.AugmentRequest,
    schemas.ClassEvidence,
    schemas.ClassifyRequest,
    schemas.Move,
    schemas.Photos,
    schemas.PlotRequest,
    schemas.ScoreRequest,
    schemas.StoreRequest,
)
_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}


def body_of(shape: type[BaseModel]) -> dict[str, Any]:
    """A route's `openapi_extra`."""
    form: dict[str, Any] = {
        "properties": {name: _FILES for name in ("images", "queries", "unlabelled") if name in shape.model_fields}
    }
    if "classes" in shape.model_fields:
        form |= {
            "additionalProperties": _FILES,
            "description": "Name each file's part after its class. Text parts are the JSON fields.",
        }
    content = {
        "application/json": {"schema": {"$ref": _REFERENCE.format(model=shape.__name__)}},
        "multipart/form-data": {"schema": {"type": "object", **form}},
    }
    return {"requestBody": {"required": True, "content": content}}


def document(app: FastAPI, model: Model, *, keyed: bool) -> dict[str, Any]:
    """The document is public, so behind a key it names none of the model's attributes."""
    spec = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    _, shapes = models_json_schema([(shape, "validation") for shape in _SHAPES], ref_template=_REFERENCE)
    spec["components"]["schemas"] |= shapes["$defs"]
    if keyed:
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        spec["security"] = [{"key": []}]
    examples = _examples(model, keyed)
    for operation in (operation for path in spec["paths"].values() for operation in path.values()):
        if content := operation.get("requestBody", {}).get("content", {}).get("application/json"):
            own = examples[content["schema"]["$ref"].rpartition("/")[2]]
            content["examples"] = {name: {"value": value} for name, value in own.items()}
    return spec


def _examples(model: Model, keyed: bool) -> dict[str, dict[str, Any]]:
    random, accepts = np.random.default_rng(0), model.summary()["accepts"]

    def vectors(count: int) -> list[list[float]]:
        return random.random((count, model.width)).round(1).tolist()

    pairs: dict[str, list[dict[str, Any]]] = {}
    if "images" in accepts:
        pairs["photos"] = [{"images": [_swatch(colour)]} for colour in ("sienna", "steelblue")]
    pairs["vectors"] = [{"features": vectors(1)} for _ in range(2)]
    query = next(iter(pairs.values()))[0]
    if model.schema is not None and not keyed:
        columns = model.schema.columns.items()
        rows = [
            {name: words[-side] if words else int(random.integers(2)) for name, words in columns} for side in (0, 1)
        ]
        pairs["attributes"] = [{"attributes": row} for row in rows]
    if "description" in accepts:
        pairs["sentences"] = [{"description": text} for text in ("a small brown songbird", "a blue bird with a crest")]
    classes = {
        name: {"classes": [{"label": "wren", **one}, {"label": "jay", **two}]} for name, (one, two) in pairs.items()
    }
    return {
        "AugmentRequest": {name: {**each, "n_synthetic": 4} for name, each in classes.items()},
        "ClassifyRequest": {name: {**each, "queries": query} for name, each in classes.items()},
        "ClassEvidence": {name: one for name, (one, _) in pairs.items()},
        "StoreRequest": classes,
        "ScoreRequest": {
            "vectors": {"classes": [{"label": label, "features": vectors(3)} for label in ("wren", "jay")]}
        },
        "Amendment": {"frequencies": {"frequencies": {"wren": 0.9}}},
        "Move": {"label": {"label": "jay"}},
        "PlotRequest": classes,
        "Photos": {"photos": query} if "images" in query else {},
    }


def _swatch(colour: str) -> str:
    buffer = io.BytesIO()
    Image.new("RGB", (8, 8), colour).save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()
