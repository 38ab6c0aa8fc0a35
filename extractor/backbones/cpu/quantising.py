"""Eight-bit arithmetic for the named backbones, which is about twice as fast and moves a vector very little.

A network's first layers stay in float. On a plain background they make the same rounding error at every position, and
it does not average out.
"""

import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.helper import make_graph, make_model, make_node
from onnxruntime import quantization
from PIL import Image, ImageDraw, ImageFilter

from data_cache.common.vectors import Array

_CALIBRATION_PICTURES = 24


def quantised(model: onnx.ModelProto, exact: Collection[str], size: int) -> onnx.ModelProto:
    """The graph of a single photo with its products in 8 bits, except in the `exact` modules of its networks."""
    graph, nodes, rounded, module = model.graph, list[onnx.NodeProto](), list[onnx.NodeProto](), ""
    weights = {each.name: each for each in graph.initializer}
    for node in graph.node:
        # Only parameters keep their module's name, so a node is of the module whose parameter came last.
        module = next((name.partition(".network.")[2] for name in node.input if ".network." in name), module)
        if not module or module.startswith(tuple(f"{name}." for name in exact)):
            nodes.append(node)
        elif node.op_type == "MatMul" and node.input[1] in weights:
            nodes += _linear_layer(node, numpy_helper.to_array(weights.pop(node.input[1])), weights)
        else:
            nodes.append(node)
            rounded.append(node)
    model = make_model(
        make_graph(nodes, graph.name, graph.input, graph.output, list(weights.values())),
        opset_imports=model.opset_import,
        ir_version=model.ir_version,
    )
    if any(node.op_type == "Conv" for node in rounded):
        return _convolutions(model, [node.name for node in rounded if node.op_type in ("Conv", "Add", "Relu")], size)
    return model


def _linear_layer(node: onnx.NodeProto, matrix: Array, weights: dict[str, TensorProto]) -> list[onnx.NodeProto]:
    """The input's range is measured on each photo, so nothing is clipped. The new constants join `weights`.

    Without VNNI, an x86 processor adds the products of two neighbouring weights in 16 bits. So those two must not add up
    to more than 127 either, or the result would depend on the processor.
    """
    largest = np.maximum(np.abs(matrix).max(0), np.abs(matrix[::2] + matrix[1::2]).max(0))
    scales = np.maximum(largest, 1e-12) / 127
    whole, scale, rows, step, zero, sums, floats, factor = (f"{node.name}/{number}" for number in range(8))
    weights[whole] = numpy_helper.from_array((matrix / scales).round().astype(np.int8), whole)
    weights[scale] = numpy_helper.from_array(scales, scale)
    return [
        make_node("DynamicQuantizeLinear", node.input[:1], [rows, step, zero]),
        make_node("MatMulInteger", [rows, whole, zero], [sums]),
        make_node("Cast", [sums], [floats], to=TensorProto.FLOAT),
        make_node("Mul", [step, scale], [factor]),
        make_node("Mul", [floats, factor], node.output),
    ]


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
