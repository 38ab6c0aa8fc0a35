"""Encoding replies."""

import io
from typing import Any

import numpy as np
import orjson
from fastapi import Response

from data_cache.common.vectors import Array

NPZ = "application/x-npz"


def json_reply(content: Any, status: int = 200, headers: Any = None) -> Response:
    """NumPy arrays are written directly, as the shortest text that reads back to the same float32."""
    return Response(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY), status, headers, "application/json")


def error_reply(status: int, detail: str, headers: Any = None) -> Response:
    """The one shape of every error."""
    return json_reply({"detail": detail.encode(errors="replace").decode()}, status, headers)


def npz_reply(features: dict[str, Array], seed: int) -> Response:
    """`features` with a row of `labels` each: what `hallucinate import` and scikit-learn take."""
    buffer = io.BytesIO()
    labels = np.repeat(list(features), [len(rows) for rows in features.values()])
    np.savez(buffer, features=np.concatenate(list(features.values())), labels=labels, seed=seed)
    return file_reply(buffer.getvalue(), "features.npz", NPZ)


def file_reply(data: bytes, filename: str, media_type: str = "application/octet-stream") -> Response:
    """A download. `filename` is ours, never a user's text."""
    return Response(data, headers={"Content-Disposition": f'attachment; filename="{filename}"'}, media_type=media_type)
