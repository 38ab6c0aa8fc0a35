import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper
from onnxruntime import InferenceSession
from PIL import Image

from extractor.backbones.cpu.graph import Graph
from extractor.photos.decoding import decode
from extractor.photos.preprocessing import Preprocessing
from hallucinator import Classifier, Evidence, InputError, Model
from hallucinator.core.space import Space
from hallucinator.exporting.resizing import resized
from tests.flows.test_docs import blocks
from tests.flows.test_formats import V1
from tests.helpers import picture, run, untrained


def in_onnx(pixels, steps):
    result = resized(g := Graph("g", np.float64), "photo", steps)
    given, taken = (helper.make_tensor_value_info(name, TensorProto.UINT8, None) for name in ("photo", result))
    graph = helper.make_graph(g.nodes, "g", [given], [taken], g.constants)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 23)])
    return InferenceSession(model.SerializeToString()).run(None, {"photo": pixels})[0][0]


def assert_same_answers(session, inputs, classifier, features, rate=0.05):
    probabilities, unknown = session.run(None, inputs)
    np.testing.assert_allclose(probabilities, classifier.predict_proba(features), atol=2e-4)
    assert unknown.tolist() == [each["unknown"] for each in classifier.classify(features, 1, rate)]
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == classifier.labels
    return unknown


@given(
    st.tuples(st.integers(2, 160), st.integers(2, 160)),
    st.sampled_from(["crop", "squash", "pad"]),
    st.sampled_from([1.0, 0.875, 0.95]),
    st.sampled_from(["bicubic", "bilinear"]),
)
def test_resizing_is_pillows_to_the_last_bit(shape, framing, fraction, interpolation):
    pixels, steps = (
        np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8),
        Preprocessing(32, framing, fraction, interpolation),
    )
    np.testing.assert_array_equal(in_onnx(pixels, steps), decode(Image.fromarray(pixels), steps))


@pytest.mark.parametrize("framing", ["crop", "squash", "pad"])
def test_a_large_photo_is_resized_nearly_as_pillow_does(framing):
    photo, steps = picture(3, (1003, 701)), Preprocessing(32, framing)
    assert np.abs(in_onnx(np.asarray(photo), steps) - decode(photo, steps).astype(int)).max() <= 3


@pytest.mark.parametrize("rate", [0, 0.3])
def test_vectors_get_the_librarys_answers_from_every_recipe(model, world, rate):
    evidence = {f"é {n}": Evidence(features=world.sample(n, 2)) for n in range(3)}
    queries, plain = np.concatenate([world.sample(n, 10) for n in range(8)]), untrained(model.encoders.source)
    along_axes = Space(torch.rand(24) / 9, None, torch.rand(24), torch.eye(24)[:5], torch.rand(5))
    for classifier in (
        model.fit(evidence | {"told": Evidence(attributes=world.row(3))}, True, frequencies={"é 0": 0.9}),
        plain.fit(evidence),
        replace(plain.fit(evidence), space=along_axes, resemblance=None),
    ):
        session = InferenceSession(model.onnx_file(classifier, rate))
        unknown = assert_same_answers(session, {"features": queries}, classifier, queries, rate)
        assert unknown.any() == bool(rate and (classifier.novelty or classifier.resemblance))
    paper, stored = Model.load(V1 / "paper"), json.loads((V1 / "answers.json").read_text())
    classifier, queries = paper.fit({}, include_base=True), np.float32(stored["queries"])
    assert_same_answers(
        InferenceSession(paper.onnx_file(classifier, rate)), {"features": queries}, classifier, queries, rate
    )


@pytest.mark.parametrize("backbone", ["fast", "balanced"])
def test_photos_get_the_librarys_answers_in_any_batch(backbone):
    model, photos = Model.pretrained(backbone), [picture(seed, (131, 90)) for seed in range(5)]
    classifier = model.fit({"a": Evidence(images=photos[0]), "b": Evidence(images=photos[1])})
    file = model.onnx_file(classifier)
    onnx.checker.check_model(file)
    assert not re.search(rb"site-packages|JFIF", file)
    assert_same_answers(InferenceSession(file), {"pixels": np.stack(photos)}, classifier, model.embed(photos))


def test_the_command_writes_what_the_manual_runs_without_torch(badges, tmp_path):
    model, images = Model.load(badges / "model"), badges / "images"
    model.fit(
        {name: Evidence(images=images / name / "000.png") for name in ("plain_red_disc", "dotted_blue_square")}
    ).save(tmp_path / "sorter")
    Image.open(images / "dotted_blue_square/001.png").save(tmp_path / "photo.jpg", quality=95)
    for _ in range(2):
        run("export", "sorter", "-o", "sorter.onnx", "--model", badges / "model", cwd=tmp_path)
    script = "import sys; sys.modules['torch'] = None\n" + blocks("docs/export.md", "python")[0]
    label, probability, _ = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    classifier = Classifier.load(tmp_path / "sorter")
    (expected,) = classifier.classify(model.embed(tmp_path / "photo.jpg"))
    assert (label, float(probability)) == (expected["label"], pytest.approx(expected["probability"], abs=0.01))
    with pytest.raises(InputError, match="is not a file from export"):
        model.export(classifier, tmp_path / "sorter")
