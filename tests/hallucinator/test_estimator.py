import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from hallucinator import Evidence, FewShotClassifier, InputError, Model
from tests.helpers import ROOT, World, encoded, picture, write_photos


def rows_of(world, sizes):
    samples = [world.sample(number, size) for number, size in enumerate(sizes)]
    return np.concatenate(samples), np.repeat(np.arange(len(sizes)), sizes)


@parametrize_with_checks([FewShotClassifier()])
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("width", [24, 1100])
def test_rich_classes_teach_rare_ones(width):
    world = World(20, 24)
    mixing = np.random.default_rng(0).normal(size=(24, width)) if width > 24 else np.eye(24)
    (X, y), (queries, truth) = rows_of(world, np.geomspace(30, 2, 20).astype(int)), rows_of(world, [50] * 20)
    X, queries = X @ mixing, queries @ mixing
    learnt = FewShotClassifier().fit(X, y)
    accuracy = learnt.score(queries, truth)
    assert learnt.learnt_
    for other in (FewShotClassifier(learn=False), LogisticRegression(class_weight="balanced", max_iter=1000)):
        assert accuracy > other.fit(X, y).score(queries, truth) + 0.05
    assert accuracy - 0.15 < learnt.predict_proba(queries).max(1).mean() < accuracy + 0.03


@pytest.mark.parametrize("size", [1, 6])
def test_learning_is_dropped_when_there_is_nothing_to_learn(size):
    X, y = np.random.default_rng(0).normal(size=(30 * size, 20)), np.arange(30 * size) % 30
    tried, plain = (FewShotClassifier(learn=learn).fit(X, y) for learn in (True, False))
    assert not tried.learnt_
    np.testing.assert_array_equal(tried.predict_proba(X), plain.predict_proba(X))


@pytest.mark.parametrize("offset", [0, -6, 1e9])
@pytest.mark.parametrize("columns", [1, 2])
def test_classes_on_a_line_are_told_apart_wherever_it_lies(columns, offset):
    y = np.arange(50) % 5
    X = offset + 3 * y[:, None] + np.random.default_rng(0).normal(0, 0.4, (50, columns))
    centres = offset + np.tile(3.0 * np.arange(5)[:, None], columns)  # With no offset, the first is all zeros.
    assert FewShotClassifier().fit(X, y).predict(centres).tolist() == [0, 1, 2, 3, 4]


def test_columns_may_have_any_units():
    X, y = load_wine(return_X_y=True)
    assert cross_val_score(FewShotClassifier(), X, y, cv=3).mean() > 0.94


def test_without_balance_the_odds_follow_the_classes_shares():
    X, y = np.zeros((20, 3)), [True] * 15 + [False] * 5
    even, uneven = (FewShotClassifier(balanced=each).fit(X, y).predict_proba(X)[0] for each in (True, False))
    assert uneven[1] / uneven[0] == pytest.approx(3 * even[1] / even[0], rel=1e-4)


@pytest.mark.parametrize("labels", [[10, -2], [True, False], ["", ".."], [2.0, 1.0]])
def test_labels_keep_their_type(labels):
    answers = FewShotClassifier().fit([[0], [1]], labels).predict([[0], [1]])
    assert (answers.tolist(), answers.dtype) == (labels, np.array(labels).dtype)


def test_the_callers_torch_settings_change_nothing(world):
    X, y = rows_of(world, [8] * 6)
    expected = FewShotClassifier().fit(X, y).predict_proba(X)
    with torch.autocast("cpu"):
        np.testing.assert_array_equal(FewShotClassifier().fit(X, y).predict_proba(X), expected)


def test_a_trained_model_or_its_folder_answers_as_it_does_itself(model, model_folder, world):
    (X, y), queries = rows_of(world, [1, 2, 1]), world.sample(1, 9)
    expected = model.fit({str(label): Evidence(features=X[y == label]) for label in range(3)}).predict_proba(queries)
    for given in (model, model_folder, str(model_folder)):
        np.testing.assert_allclose(FewShotClassifier(given).fit(X, y).predict_proba(queries), expected, atol=1e-4)
    with pytest.raises(InputError, match="width 5, but the model's have width 24"):
        FewShotClassifier(model).fit(X[:, :5], y)


def test_photos_come_in_any_form(tmp_path):
    paths = sorted(write_photos(tmp_path, "ab", 3).glob("*/*.png"))
    labels = [path.parent.name for path in paths]
    fitted = pickle.loads(pickle.dumps(FewShotClassifier("fast").fit(iter(paths), labels)))
    expected, images = fitted.predict_proba(paths[::3]), [picture(0), picture(1000)]
    assert fitted.classes_[expected.argmax(1)].tolist() == ["a", "b"]
    column = np.array([[str(path)] for path in paths[::3]])
    for form in (images, list(map(encoded, images)), np.stack(images), column, fitted.model_.embed(images)):
        np.testing.assert_allclose(fitted.predict_proba(form), expected, atol=1e-3)


def test_photos_with_no_model_use_the_default_backbone():
    fitted = FewShotClassifier().fit([picture(0), picture(1)], [7, 3])
    assert fitted.model_.fingerprint == Model.pretrained().fingerprint
    assert fitted.predict([picture(1)]).tolist() == [3]


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"model": 3}, [[0], [1]], "model must be a Model"),
        ({"learn": "no"}, [[0], [1]], "learn must be True or False"),
        ({}, "photo.jpg", "single photo"),
        ({}, np.zeros((2, 8, 3), np.uint8), "single photo"),
        ({}, [["red", 1], ["blue", 2]], "could not convert string"),
        ({}, [[0], [np.nan]], "NaN"),
        ({}, np.empty((0, 2)), "0 sample"),
    ],
)
def test_bad_input_is_named(options, X, message):
    with pytest.raises(ValueError, match=message):
        FewShotClassifier(**options).fit(X, [0, 1])


def test_an_estimator_of_plain_vectors_refuses_photos():
    with pytest.raises(InputError, match="cannot take photos"):
        FewShotClassifier().fit([[0], [1]], [0, 1]).predict([picture()])


def test_importing_the_package_loads_neither_torch_nor_scikit_learn():
    script = "import sys, hallucinator; assert not {'torch', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_manuals_example_runs():
    (script,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/estimator.md").read_text(), re.DOTALL)
    exec(script, names := {})
    assert names["search"].best_score_ > 0.85
