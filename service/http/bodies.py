"""A request's body, JSON or multipart, as a validated request. Parsing is compute, so it runs in the pool."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, from_json

from data_cache.common.errors import InputError, quote
from service.http import limits

R = TypeVar("R", bound=BaseModel)

_UPLOAD_SECONDS = 300
_SMALL_BYTES = 2**16
_JSON_FIELDS = ("classes", "features", "attributes", "queries")


class Upload(bytes):
    """A multipart file, which errors call by its `filename`."""

    filename: str


@dataclass(frozen=True, eq=False)
class Body:
    """JSON `data`, or else a form's `parts` in order."""

    data: bytes
    parts: list[tuple[str, str | Upload]] | None = None

    @property
    def is_small(self) -> bool:
        """JSON that is parsed in a fraction of a millisecond."""
        return self.parts is None and len(self.data) <= _SMALL_BYTES

    def parse(self, shape: type[R]) -> R:
        """Raises an `InputError` that names the first field at fault."""
        try:
            if self.parts is not None:
                return shape.model_validate(_from_form(self.parts, shape))
            return shape.model_validate_json(self.data.decode(json.detect_encoding(self.data)))
        except UnicodeDecodeError:
            raise InputError("the body is not JSON in UTF-8; send photos as base64, or as files with curl -F") from None
        except ValidationError as error:
            raise InputError(_describe(error.errors(include_url=False, include_input=False))) from None


async def receive(request: Request) -> Body:
    """Read the whole body."""
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                return Body(await request.body())
            parts: list[tuple[str, str | Upload]] = []
            async with request.form(max_files=limits.MAX_PHOTOS, max_part_size=limits.MAX_BODY_BYTES) as form:
                for name, value in form.multi_items():
                    if isinstance(value, str):
                        parts.append((name, value))
                    else:
                        parts.append((name, upload := Upload(await value.read())))
                        upload.filename = quote(value.filename or name)
            return Body(b"", parts)
    except TimeoutError:
        raise HTTPException(408, f"the body did not arrive within {_UPLOAD_SECONDS} seconds") from None


def _from_form(parts: list[tuple[str, str | Upload]], shape: type[BaseModel]) -> dict[str, Any]:
    """Text parts are the JSON request's fields. A file's part is named `queries`, or after its class."""
    fields: dict[str, Any] = {}
    files: dict[str, list[Upload]] = {}
    for name, value in parts:
        if isinstance(value, Upload):
            files.setdefault(name.replace("%22", '"'), []).append(value)
            continue
        if name not in shape.model_fields:
            raise InputError(f"{quote(name)}: no such field; to send a photo, put @ before its path")
        try:
            fields[name] = from_json(value) if name in _JSON_FIELDS else value
        except ValueError:
            raise InputError(f"{name}: expected JSON, or a file as in -F {name}=@photo.jpg") from None
    try:
        for name, uploads in files.items():
            if name == "queries":
                owner = fields.setdefault("queries", {})
            elif "images" in shape.model_fields:
                owner = fields
            else:
                classes = fields.setdefault("classes", [])
                if (owner := next((each for each in classes if each["label"] == name), {})) == {}:
                    classes.append(owner := {"label": name})
            owner.setdefault("images", []).extend(uploads)
    except (TypeError, KeyError, AttributeError):
        raise InputError("the form's classes or queries field is not shaped as in a JSON request") from None
    return fields


def _describe(errors: list[ErrorDetails]) -> str:
    """The first fault as `classes[0].images[1]: reason`, without pydantic's names for a union's members."""
    error = next((each for each in errors if each["type"] == "extra_forbidden"), errors[0])
    path = ""
    for step in error["loc"]:
        if isinstance(step, int):
            path += f"[{step}]"
        elif not step.startswith(("list[", "dict[")) and step not in ("float", "bool", "str"):
            path += f".{step if step.isidentifier() and len(step) < 60 else quote(step)}"
    reason = "no such field; see /docs" if error["type"] == "extra_forbidden" else error["msg"]
    return f"{path.lstrip('.') or 'body'}: {reason.removeprefix('Value error, ')}"
