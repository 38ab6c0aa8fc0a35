"""What a Python program relies on, beyond the answers themselves."""

import pickle
import subprocess
import sys
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch
from PIL import Image

import hallucinator
from hallucinator import Evidence, InputError, Model
from tests.helpers import World, write_photos


@pytest.fixture(scope="module")
def photo_model(badges):
    return Model.load(badges / "model")


@pytest.fixture(scope="module")
def photos(badges):
    return [badges / f"images/{name}/000.png" for name in ("plain_red_disc", "dotted_blue_square")]


def answers(model, photos):
    evidence = {str(number): Evidence(images=photo) for number, photo in enumerate(photos)}
    vectors = model.embed(photos)
    return [vectors, model.fit(evidence).predict_proba(vectors), model.augment(evidence, 4)["0"]]


def test_arrays_tensors_and_a_lone_photo_give_the_files_vector(photo_model, photos):
    pixels, expected = np.array(Image.open(photos[0])), photo_model.embed(photos[:1])
    for given in (photos[0], pixels, [pixels], pixels[None], torch.from_numpy(pixels), iter([pixels])):
        np.testing.assert_allclose(photo_model.embed(given), expected, atol=1e-5)
    assert len(photo_model.fit({"a": Evidence(images=pixels)}).evidence["a"].features) == 1
    with pytest.raises(InputError, match="move the channels last"):
        photo_model.embed(pixels.transpose(2, 0, 1))


def test_models_and_classifiers_survive_pickling_and_describe_themselves(photo_model, photos):
    expected = answers(photo_model, photos)
    classifier = photo_model.fit({"disc": Evidence(images=photos[0])}, include_base=True)
    model, copy = pickle.loads(pickle.dumps((photo_model, classifier)))
    np.testing.assert_equal(answers(model, photos), expected)
    assert copy.classify(expected[0]) == classifier.classify(expected[0])
    assert "base classes; takes images, features, attributes" in repr(model)
    assert repr(classifier.labels[0]) in repr(copy)


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def torch_state():
    modes = (torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu"))
    return torch.get_default_dtype(), torch.get_num_threads(), torch.get_rng_state().tolist(), modes


SETTINGS = {
    "float64": lambda: default_dtype(torch.float64),
    "autocast": lambda: torch.autocast("cpu"),
    "inference": torch.inference_mode,
}


@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
def test_the_callers_torch_settings_neither_change_answers_nor_are_changed(badges, photos, tmp_path, setting):
    world = World(4)
    world.cache(tmp_path, rows=4, split=False)
    results = []
    for context in (nullcontext, setting):
        with context():
            before = torch_state()
            small = hallucinator.train(tmp_path / "cache.h5", steps=2)
            models = (Model.load(badges / "model"), Model.pretrained(badges / "backbone"))
            results.append([small.summary()["id"], *(answers(model, photos) for model in models)])
            assert torch_state() == before
    np.testing.assert_equal(*results)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"steps": 0}, "steps must be a whole number, at least 1"), ({"recipe": "best"}, "one of tuned, paper")],
)
def test_the_commands_check_their_keywords_as_the_command_line_does(options, message):
    with pytest.raises(InputError, match=message):
        hallucinator.train("cache.h5", **options)


def test_build_takes_the_keywords_of_extract_and_train(badges, tmp_path):
    images = write_photos(tmp_path / "images", "abc")
    model = hallucinator.build(images, tmp_path / "model", backbone=badges / "backbone", size=48, samples_per_class=2)
    assert ("48px" in model.fingerprint, model.base_classes) == (True, ["a", "b", "c"])
    assert model.fit({}, include_base=True).predict(model.embed(images / "b/0.png")) == ["b"]
    with pytest.raises(TypeError, match="'stepz'"):
        hallucinator.build(images, tmp_path / "model", stepz=1)


def test_fitting_and_predicting_import_no_reporting_or_serving_library(model_folder):
    script = f"""
import sys
from hallucinator import Evidence, Model
Model.load({str(model_folder)!r}).fit({{"a": Evidence(features=[1] * 24)}}).classify([2] * 24)
print(*sys.modules)
"""
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "torch" in imported
    assert not imported & {"matplotlib", "jinja2", "sklearn", "fastapi", "pydantic", "typer", "timm", "transformers"}
