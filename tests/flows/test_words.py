"""Classes from their names, with the `best` backbone and no training."""

import json

import numpy as np
import pytest
from PIL import Image

from hallucinator import Evidence, InputError, Model, build
from tests.helpers import run

COLOURS = {"red": (220, 20, 20), "green": (20, 180, 20), "blue": (20, 20, 220)}
WORDS = {name: f"the colour {name}" for name in COLOURS}


def patch(name, seed):
    noise = np.random.default_rng(seed).normal(COLOURS[name], 20, (4, 4, 3))
    return Image.fromarray(noise.clip(0, 255).astype(np.uint8)).resize((64, 64), Image.Resampling.BICUBIC)


@pytest.fixture(scope="module")
def model():
    return Model.pretrained("best")


@pytest.fixture(scope="module")
def vectors(model):
    return {name: model.embed([patch(name, seed) for seed in range(4)]) for name in COLOURS}


def test_words_alone_or_beside_other_classes_photos_name_a_class(model, vectors):
    alone = {name: Evidence(description=words) for name, words in WORDS.items()}
    for evidence in (alone, {**alone, "red": Evidence(features=vectors["red"][1:])}):
        assert model.fit(evidence).predict([rows[0] for rows in vectors.values()]) == list(COLOURS)
        fakes = model.augment(evidence, 10)
        assert model.fit(alone).predict([rows.mean(0) for rows in fakes.values()]) == list(COLOURS)
    assert "description" in model.summary()["accepts"]


def test_descriptions_that_the_shots_contradict_are_ignored(model, vectors):
    def chances(words):
        evidence = {n: Evidence(features=vectors[n][1:], description=w) for n, w in zip(COLOURS, words, strict=True)}
        return model.fit(evidence).predict_proba([rows[0] for rows in vectors.values()])

    for useless in (np.roll(list(WORDS.values()), 1).tolist(), ["a photo of something"] * 3):
        np.testing.assert_allclose(chances(useless), chances([None] * 3), atol=0.05)


def test_a_built_model_adds_a_class_from_words_to_its_own(vectors, tmp_path):
    for name in ("red", "green"):
        (tmp_path / "images" / name).mkdir(parents=True)
        patch(name, 9).save(tmp_path / "images" / name / "0.png")
    built = build(tmp_path / "images", tmp_path / "model", backbone="best")
    classifier = built.fit({"blue": Evidence(description=WORDS["blue"])}, include_base=True)
    assert classifier.predict([rows[0] for rows in vectors.values()]) == list(COLOURS)


def test_names_on_the_command_line_choose_the_backbone_that_reads_them(tmp_path):
    for name in COLOURS:
        patch(name, 0).save(tmp_path / f"{name}.png")
    done = run("classify", tmp_path, "--names", "red, green,blue", "--unlabelled", tmp_path, "--json")
    assert [each["label"] for each in json.loads(done.stdout)["predictions"]] == sorted(COLOURS)


def test_another_backbone_says_which_one_reads_words():
    with pytest.raises(InputError, match="use the backbone 'best'"):
        Model.pretrained("fast").fit({"a": Evidence(description="a cat")})
