"""What the benchmarks share: timing, servers to time, and embedded photo sets."""

import http.client
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_cache.cache.contents import Cache
from data_cache.cache.hdf5 import read_cache
from data_cache.common.vectors import Array
from data_cache.sheets.reading import read_descriptions
from hallucinator import extract

HALLUCINATE = str(Path(sys.executable).with_name("hallucinate"))


def seconds(work: Callable[[], object], budget: float = 1.5) -> float:
    """The median time of `work`, after one call to warm up, over at least three calls."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def compare(name: str, ours: float, theirs: float, beside: str) -> None:
    """Print one row. Above 1, ours is the faster."""
    print(f"| {name} | {1000 * ours:,.2f} ms | {beside} | {1000 * theirs:,.2f} ms | {theirs / ours:.2f}x |", flush=True)


def hallucinate(*arguments: object) -> None:
    """Run a command quietly."""
    subprocess.run([HALLUCINATE, *map(str, arguments)], check=True, capture_output=True)


def photo_sets(folder: Path, backbone: str, work: Path) -> dict[str, Cache]:
    """The vectors of each `folder/NAME/images`, by name. They are kept in `work`, so that a second run is quick."""
    caches = {}
    for images in sorted(folder.glob("*/images")):
        extract(images, path := work / backbone / f"{images.parent.name}.h5", backbone=backbone)
        caches[images.parent.name] = read_cache(path)
    return caches


def descriptions_of(folder: Path) -> dict[str, dict[str, str]]:
    """Each `folder/NAME/descriptions.csv`, by set and then by class, both in order."""
    sheets = sorted(folder.glob("*/descriptions.csv"))
    return {sheet.parent.name: dict(sorted(read_descriptions(sheet, []).items())) for sheet in sheets}


def calibration_error(confidence: Array, hits: Array) -> float:
    """The expected calibration error: the gap between confidence and accuracy, over 15 bins of confidence."""
    bins = np.minimum((confidence * 15).astype(int), 14)
    return float(np.abs(np.bincount(bins, confidence - hits)).sum() / len(hits))


class Client:
    """One kept-alive connection, with as little work of its own as Python allows."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=600)

    def send(self, method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        self._connection.request(method, path, body, {"Content-Type": "application/json"})
        response = self._connection.getresponse()
        return response.status, response.read()

    def ok(self, method: str, path: str, body: bytes | None = None) -> bytes:
        status, reply = self.send(method, path, body)
        assert status < 300, reply
        return reply


@dataclass(frozen=True)
class Server:
    port: int
    pid: int


@contextmanager
def running(command: Sequence[object]) -> Iterator[Server]:
    """Run a server that prints its loopback address."""
    with tempfile.NamedTemporaryFile("r+") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        try:
            while not (address := re.search(r"http://127.0.0.1:(\d+)", text := Path(log.name).read_text())):
                assert process.poll() is None, text
                time.sleep(0.1)
            yield Server(int(address[1]), process.pid)
        finally:
            process.terminate()
            process.wait()


@contextmanager
def serving(model: Path) -> Iterator[Server]:
    """Our service, with an empty store."""
    with (
        tempfile.TemporaryDirectory() as store,
        running([HALLUCINATE, "serve", "--model", model, "--port", 0, "--store", store]) as server,
    ):
        yield server
