"""Eight-bit arithmetic for the named backbones, which is about twice as fast and moves a vector very little.

A network's first layers stay in float. On a plain background they make the same rounding error at every position, and
it does not average out.
"""

import tempfile
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.helper import make_graph, make_model, make_node
from onnxruntime import quantization
from PIL import Image, ImageDraw, ImageFilter

from data_cache.common.vectors import Array
from extractor.backbones.cpu.graph import Graph
from extractor.backbones.presets import Tower

_CALIBRATION_PICTURES = 24


def quantised(model: onnx.ModelProto, towers: Sequence[Tower], size: int) -> onnx.ModelProto:
    """The graph of a single photo with its products in 8 bits, except in the towers' `exact` modules."""
    exact = tuple(f"{module}." for tower in towers for module in tower.exact)
    by_token = tuple(f"{module}." for tower in towers for module in tower.by_token)
    graph, g, rounded, module = model.graph, Graph("rounded"), list[onnx.NodeProto](), ""
    weights, scaled = {each.name: each for each in graph.initializer}, cache(partial(_scaled_by_token, g))
    for node in graph.node:
        # Only parameters keep their module's name, so a node is of the module whose parameter came last.
        module = next((name.partition(".network.")[2] for name in node.input if ".network." in name), module)
        if not module or module.startswith(exact):
            g.nodes.append(node)
        elif node.op_type == "MatMul" and node.input[1] in weights:
            matrix, result = numpy_helper.to_array(weights.pop(node.input[1])), node.output[0]
            if module.startswith(by_token):
                tokens, scales = scaled(node.input[0])
                g.Mul(_product(g, tokens, matrix), scales, named=result)
            else:
                _product(g, node.input[0], matrix, result)
        else:
            g.nodes.append(node)
            rounded.append(node)
    graph = make_graph(g.nodes, graph.name, graph.input, graph.output, [*weights.values(), *g.constants])
    model = make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    if any(node.op_type == "Conv" for node in rounded):
        return _convolutions(model, [node.name for node in rounded if node.op_type in ("Conv", "Add", "Relu")], size)
    return model


def _scaled_by_token(g: Graph, tokens: str) -> tuple[str, str]:
    """Each token over its largest value, and those values. Then one loud token does not coarsen the others."""
    scales = g.Max(g.ReduceMax(g.Abs(tokens), [-1]), 1e-12)
    return g.Div(tokens, scales), scales


def _product(g: Graph, tokens: str, matrix: Array, named: str | None = None) -> str:
    """`tokens @ matrix`. The tokens' range is measured on each photo, so nothing is clipped.

    Without VNNI, an x86 processor adds the products of two neighbouring weights in 16 bits. So those two must not add
    up to more than 127 either, or the result would depend on the processor.
    """
    largest = np.maximum(np.abs(matrix).max(0), np.abs(matrix[::2] + matrix[1::2]).max(0))
    scales = np.maximum(largest, 1e-12) / 127
    whole, step, zero = results = [f"{tokens}/{len(g.nodes)}/{part}" for part in ("whole", "step", "zero")]
    g.nodes.append(make_node("DynamicQuantizeLinear", [tokens], results))
    sums = g.MatMulInteger(whole, (matrix / scales).round().astype(np.int8), zero)
    return g.Mul(g.Cast(sums, to=TensorProto.FLOAT), g.Mul(step, scales), named=named)


def _convolutions(model: onnx.ModelProto, names: list[str], size: int) -> onnx.ModelProto:
    """Convolutions need their ranges beforehand. Those come from drawn pictures, so from nobody's photos."""
    feeds = ({model.graph.input[0].name: picture[None]} for picture in _dead_leaves(size))

    class Pictures(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Array] | None:
            return next(feeds, None)

    quantization.quant_utils.add_pre_process_metadata(model)  # The exporter has already tidied the graph.
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_static(
            model,
            path := Path(folder, "graph.onnx"),
            Pictures(),
            nodes_to_quantize=names,
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        return onnx.load(path)


def _dead_leaves(size: int) -> Iterator[Array]:
    """Overlapping ellipses of every size, which have much the same statistics as photos. Always the same ones."""
    random = np.random.RandomState(0)  # Unlike a `Generator`, its sequence will never change.
    for number in range(_CALIBRATION_PICTURES):
        draw = ImageDraw.Draw(picture := Image.new("RGB", (size, size), "white"))
        contrast, colourfulness = (60, 180)[number % 3 == 0], random.uniform(0, 90)
        for radius in np.sort(2 / random.uniform(0.02, 1, int(10 * 2.2 ** (number % 8))))[::-1]:
            (x, y), height = random.uniform(0, size, 2), radius * random.uniform(0.2, 1)
            colour = (random.normal(128, contrast) + random.normal(0, colourfulness, 3)).clip(0, 255)
            draw.ellipse([x - radius, y - height, x + radius, y + height], tuple(map(int, colour)))
        yield np.asarray(picture.filter(ImageFilter.GaussianBlur((0.4, 1, 2.5)[number % 3])))
