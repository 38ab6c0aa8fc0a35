"""Turning a torch module into an ONNX graph."""

import logging
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import onnx
import torch
from torch import Tensor, nn

from data_cache.common.errors import InputError, first_line
from extractor.backbones.cpu.running import OPSET

_LARGEST_FILE = 2_000_000_000

_one_at_a_time = threading.Lock()  # Tracing changes the state of the whole process while it lasts.


def traced(module: nn.Module, example: Tensor, name: str, outputs: Sequence[str]) -> onnx.ModelProto:
    """The graph of one input, `name`. If the `example` has several rows, the graph takes any number."""
    if sum(weight.nbytes for weight in module.parameters()) > _LARGEST_FILE:
        raise InputError("the network is too large for one ONNX file")
    shapes = ({0: torch.export.Dim.DYNAMIC},) if len(example) > 1 else None
    with _one_at_a_time, _quiet(), torch.inference_mode(False), torch.no_grad():
        try:
            program = torch.onnx.export(
                module.eval(),
                (example.clone(),),
                input_names=[name],
                output_names=outputs,
                opset_version=OPSET,
                dynamic_shapes=shapes,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise InputError(
                f"the network cannot be written as ONNX ({first_line(error.__cause__ or error)})"
            ) from None
    assert program is not None
    model = program.model_proto
    for part in (model.graph, *model.graph.node, *model.graph.initializer, *model.graph.input, *model.graph.output):
        del part.metadata_props[:]  # These quote source files, with their paths.
    del model.graph.value_info[:]
    return model


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter remarks on its own workings."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("torch.onnx", "onnxscript", "onnx_ir"))}
    try:
        for logger in levels:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
