"""Joining resizing, the backbone and a classifier in one file."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx.helper import make_tensor_value_info as declared

from data_cache.common.formats import PRODUCER
from extractor.backbones.cpu.graph import Graph
from extractor.backbones.cpu.running import FEATURES, OPSET, PIXELS
from extractor.photos.preprocessing import Preprocessing
from hallucinator.classifier import Classifier
from hallucinator.exporting.answers import add_answers
from hallucinator.exporting.resizing import resized


def onnx_file(classifier: Classifier, backbone: tuple[bytes, Preprocessing] | None, false_reject_rate: float) -> bytes:
    """The file takes `pixels`, given a backbone's graph and preprocessing, and otherwise `features`."""
    g, (n_classes, width) = Graph("classifier"), classifier.weights.shape
    given = declared(FEATURES, TensorProto.FLOAT, ["photos", width])
    if backbone is not None:
        given = declared(PIXELS, TensorProto.UINT8, ["photos", "height", "width", 3])
        g.Scan(PIXELS, body=_one_photo(*backbone, width), num_scan_inputs=1, named=FEATURES)
    add_answers(g, FEATURES, classifier, false_reject_rate)
    results = [
        declared("probabilities", TensorProto.FLOAT, ["photos", n_classes]),
        declared("unknown", TensorProto.BOOL, ["photos"]),
    ]
    graph = helper.make_graph(g.nodes, "classifier", [given], results, g.constants)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)], producer_name=PRODUCER)
    helper.set_model_props(model, {"labels": json.dumps(classifier.labels), "fingerprint": classifier.fingerprint})
    return model.SerializeToString()


def _one_photo(backbone: bytes, steps: Preprocessing, width: int) -> onnx.GraphProto:
    """Photos go through one by one, so that none's answer depends on another, and memory stays small."""
    network = onnx.compose.add_prefix_graph(onnx.load_from_string(backbone).graph, "backbone/", inplace=True)
    before, after = Graph("resizing", np.float64), Graph("photo")
    before.Identity(resized(before, "photo", steps), named=network.input[0].name)
    vector = after.Reshape(network.output[0].name, [width])
    return helper.make_graph(
        [*before.nodes, *network.node, *after.nodes],
        "one photo",
        [declared("photo", TensorProto.UINT8, ["height", "width", 3])],
        [declared(vector, TensorProto.FLOAT, [width])],
        [*before.constants, *network.initializer, *after.constants],
    )
