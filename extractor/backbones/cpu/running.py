"""Running a backbone's graph on ONNX Runtime."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime

from data_cache.common.cancelling import stop_if_cancelled
from data_cache.common.vectors import Array

OPSET = 23
PIXELS, FEATURES = "pixels", "features"
"""The names of a graph's input and output."""


class Runner:
    """Any number of threads may use it. `rows` is how many photos go through the graph at once."""

    def __init__(self, graph: bytes, rows: int) -> None:
        self.graph, self._rows = graph, rows
        self._sessions, self._lock = dict[int, onnxruntime.InferenceSession](), threading.Lock()

    def __call__(self, pixels: Array, threads: int) -> Array:
        """Many photos are dealt out, a core each, which wastes nothing. A few share the cores, to be done sooner."""
        parts = [pixels[start : start + self._rows] for start in range(0, len(pixels), self._rows)]
        shared = threads == 1 or len(parts) < threads
        session = self.session(threads if shared else 1)

        def run(part: Array) -> Array:
            stop_if_cancelled()
            return session.run([FEATURES], {PIXELS: part})[0]

        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list((map if shared else pool.map)(run, parts)))

    def session(self, threads: int) -> onnxruntime.InferenceSession:
        """The graph, ready to run on this many cores."""
        with self._lock:
            if threads not in self._sessions:
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads, options.log_severity_level = threads, 3
                options.add_session_config_entry("session.force_spinning_stop", "1")  # Leave the cores to torch.
                self._sessions[threads] = onnxruntime.InferenceSession(self.graph, options, ["CPUExecutionProvider"])
            return self._sessions[threads]
