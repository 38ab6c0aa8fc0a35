import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch

from data_cache.common.errors import InputError
from extractor.backbones import loading
from extractor.backbones.backbone import Backbone
from extractor.backbones.cpu import prepared
from extractor.backbones.networks import Embedder
from extractor.backbones.spec import BackboneChoice
from extractor.photos.decoding import decode
from tests.helpers import picture

PHOTOS = [picture(seed) for seed in range(3)]


def in_torch(backbone):
    steps = backbone.spec.preprocessing
    pixels = torch.tensor(np.stack([decode(photo, steps) for photo in PHOTOS]))
    return Embedder(loading.network_of(backbone.spec, backbone.weights), steps)(pixels)


@pytest.mark.parametrize(("name", "least"), [("balanced", 0.99), ("resnet18.a1_in1k", 0.99999)])
def test_vectors_are_torchs_and_depend_on_neither_the_batch_nor_the_cores(name, least):
    backbone = Backbone.choose(BackboneChoice(name), "cpu")
    vectors = backbone.embed(PHOTOS)
    assert torch.cosine_similarity(torch.from_numpy(vectors), in_torch(backbone)).min() > least
    pixels = next(backbone.decode(PHOTOS)).pixels
    np.testing.assert_allclose(backbone.engine(pixels[2:], 2), vectors[2:], atol=1e-5)
    np.testing.assert_allclose(backbone.engine(pixels, 2), vectors, atol=1e-5)


def test_no_pair_of_weights_can_overflow_without_vnni():
    graph = onnx.load_from_string(Backbone.choose(BackboneChoice("balanced"), "cpu").engine.graph).graph
    matrices = [
        onnx.numpy_helper.to_array(each) for each in graph.initializer if each.data_type == onnx.TensorProto.INT8
    ]
    assert len(matrices) == 44  # Four in each block but the first.
    assert 255 * max(np.abs(each[::2].astype(int) + each[1::2]).max() for each in matrices) < 2**15


def test_a_second_run_needs_neither_timm_nor_the_hub():
    Backbone.choose(BackboneChoice("fast"), "cpu")
    script = """
import sys, numpy
sys.modules["timm"] = sys.modules["huggingface_hub"] = sys.modules["onnx"] = None
from hallucinator import Model
print(Model.pretrained("fast", device="cpu").embed(numpy.zeros((9, 9, 3), "uint8")).shape)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "(1, 1536)\n"


def test_a_damaged_or_unwritable_cache_is_only_a_miss(badges, monkeypatch, tmp_path):
    spec, _ = BackboneChoice(str(badges / "backbone")).read_own()
    monkeypatch.setenv("HALLUCINATE_CACHE", str(tmp_path))
    prepared.keep_graph(spec, b"graph")
    assert prepared.known_graph(spec.changed(framing="pad")) == b"graph"
    assert prepared.known_graph(spec.changed(size=99)) is None
    (file := next(tmp_path.glob("backbones/*"))).write_bytes(file.read_bytes()[:-1])
    assert prepared.known_graph(spec) is None
    monkeypatch.setenv("HALLUCINATE_CACHE", str(file))
    prepared.keep_graph(spec, b"graph")
    assert prepared.known_graph(spec) is None


def test_a_network_that_cannot_be_traced_runs_in_torch(badges, monkeypatch, tmp_path, caplog):
    def refuse(*_):
        raise InputError("it has an odd operator")

    choice = BackboneChoice(str(badges / "backbone"))
    usual = Backbone.choose(choice, "cpu").embed(PHOTOS)
    monkeypatch.setenv("HALLUCINATE_CACHE", str(tmp_path))
    monkeypatch.setattr(loading, "graph_of", refuse)
    np.testing.assert_allclose(Backbone.choose(choice, "cpu").embed(PHOTOS), usual, atol=1e-3)
    assert "runs in plain PyTorch, since it has an odd operator" in caplog.text
