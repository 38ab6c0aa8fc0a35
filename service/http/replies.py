"""Encoding replies. A large one is encoded while it is sent, so it is never whole in memory and holds up nobody."""

import io
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import orjson
from fastapi import Response
from fastapi.responses import StreamingResponse

from data_cache.common.data_urls import data_url
from data_cache.common.vectors import Array

NPZ = "application/x-npz"

_JSON = "application/json"
_PIECE_BYTES = 2**20


def json_reply(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """NumPy arrays are written directly, as the shortest text that reads back to the same float32."""
    pieces = _joined(_json_parts(content, split=True))
    if len(first := next(pieces)) < _PIECE_BYTES:
        return Response(first, status, headers, _JSON)
    return StreamingResponse(chain([first], pieces), status, headers, _JSON)


def jpeg_url(data: bytes | None) -> str | None:
    """A thumbnail as text that an `<img>` shows, and that a request takes back."""
    return data_url("image/jpeg", data) if data else None


def error_reply(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    """The one shape of every error."""
    return json_reply({"detail": detail.encode(errors="replace").decode()}, status, headers)


def npz_reply(features: dict[str, Array], seed: int) -> Response:
    """`features` with a row of `labels` each: what `hallucinate import` and scikit-learn take."""
    names = zip(np.array(list(features))[:, None], features.values(), strict=True)
    labels = [np.broadcast_to(name, len(rows)) for name, rows in names]
    parts = _npz_parts({"features": list(features.values()), "labels": labels}, seed)
    return StreamingResponse(_joined(parts), headers=_download("features.npz"), media_type=NPZ)


def file_reply(data: bytes, filename: str, headers: Mapping[str, str] | None = None) -> Response:
    """A download. `filename` is ours, never a user's text."""
    pieces = (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))
    headers = {**_download(filename), "Content-Length": str(len(data)), **(headers or {})}
    return StreamingResponse(pieces, headers=headers, media_type="application/octet-stream")


def _download(filename: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{filename}"'}


def _json_parts(value: Any, *, split: bool = False) -> Iterator[bytes]:
    """JSON text in parts: the reply's own lists by item, and arrays by blocks of rows."""
    if isinstance(value, dict) and value and (split or any(isinstance(each, np.ndarray) for each in value.values())):
        for number, (key, each) in enumerate(value.items()):
            yield (b"," if number else b"{") + orjson.dumps(key) + b":"
            yield from _json_parts(each, split=split and isinstance(each, list))
        yield b"}"
    elif isinstance(value, list) and value and split:
        for number, each in enumerate(value):
            yield b"," if number else b"["
            yield from _json_parts(each)
        yield b"]"
    elif isinstance(value, np.ndarray) and value.size:
        for number, block in enumerate(_blocks(value)):
            yield (b"," if number else b"[") + orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
        yield b"]"
    else:
        yield orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def _npz_parts(stacks: Mapping[str, list[Array]], seed: int) -> Iterator[bytes]:
    """What `np.savez` would write for each list of arrays joined end to end, without joining them."""
    outbox = _Outbox()
    with zipfile.ZipFile(outbox, "w") as archive:
        for name, arrays in stacks.items():
            shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                header = {"descr": arrays[0].dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                for block in chain.from_iterable(map(_blocks, arrays)):
                    file.write(block.tobytes())
                    yield outbox.take()
        with archive.open("seed.npy", "w") as file:
            np.save(file, seed)
    yield outbox.take()


class _Outbox(io.RawIOBase):
    """A file that cannot seek, and that keeps what is written only until it is taken."""

    def __init__(self) -> None:
        self._written: list[bytes] = []

    def write(self, data: Any) -> int:
        self._written.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        written, self._written = self._written, []
        return b"".join(written)


def _blocks(array: Array) -> Iterator[Array]:
    step = max(1, _PIECE_BYTES // array[:1].nbytes)
    return (np.ascontiguousarray(array[start : start + step]) for start in range(0, len(array), step))


def _joined(parts: Iterable[bytes]) -> Iterator[bytes]:
    """Pieces of at least `_PIECE_BYTES`, and then the rest."""
    piece = bytearray()
    for part in parts:
        piece += part
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)
