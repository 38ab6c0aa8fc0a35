import json
import subprocess
import sys
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from data_cache.common.cancelling import cancelled_by
from hallucinator import Evidence, InputError
from hallucinator.classifier import FitOptions
from hallucinator.evidence import Checked
from hallucinator.fitting.building import Builder
from hallucinator.scoring.answers import wilson
from hallucinator.scoring.curve import verdict
from hallucinator.scoring.duplicates import groups_of, reach_of
from hallucinator.scoring.folds import NEVER, Folds
from hallucinator.scoring.rows import Rows
from hallucinator.scoring.scores import Scores, score
from tests.hallucinator.scoring.conftest import WIDTH, filed, photos
from tests.helpers import ROOT


def bursts(rows, frames=3):
    rows = np.repeat(rows, frames, 0)
    return rows + np.random.default_rng(1).normal(0, 0.03, rows.shape).astype(np.float32)


def taught(model, *labels):
    return model.fit({label: Evidence(features=photos(n, 3, seed=9)) for n, label in enumerate(labels)})


@given(st.lists(st.integers(0, 6), min_size=0, max_size=3), st.integers(0, 3), st.integers(0, 99))
def test_the_figures_agree_with_each_other_and_no_fold_splits_copies_or_takes_a_class(plain, counts, copies, seed):
    classes = {f"c{n}": photos(n, count, 3, seed) for n, count in enumerate([4, 4, *counts])}
    last = list(classes)[-1]
    classes[last] = np.concatenate([classes[last], *[classes["c0"][:1]] * copies])
    labelled, total = filed(**classes), sum(map(len, classes.values()))
    scores = score(plain, labelled, options=FitOptions(seed=seed), curve=True)

    assert TypeAdapter(Scores).validate_python(scores) == json.loads(json.dumps(scores, allow_nan=False)) == scores
    counts = np.array(scores["confusion"]["counts"])
    assert counts.sum() == scores["photos"] == total - scores["left_out"]
    assert scores["accuracy"] == pytest.approx(100 * counts.trace() / counts.sum(), abs=0.01)
    recalls = [each["recall"] for each in scores["classes"] if each["photos"]]
    assert scores["balanced_accuracy"] == pytest.approx(np.mean(recalls), abs=0.02)
    assert 0 <= scores["interval"][0] <= scores["accuracy"] <= scores["interval"][1] <= 100
    chances = [each["probability"] for each in scores["mistakes"]]
    assert (len(chances), chances) == (counts.sum() - counts.trace(), sorted(chances, reverse=True))
    assert scores["curve"]["points"][-1]["accuracy"] == scores["accuracy"]

    rows = Rows.of(labelled)
    folds = Folds.of(plain, rows, FitOptions(seed=seed), np.ones(total, bool))
    assert len(set(folds.fold[(rows.features == rows.features[0]).all(1)])) == 1
    assert all(set(rows.owners[lesson]) == set(rows.owners) for lesson in folds.lessons())
    assert (folds.fold == NEVER).sum() == scores["left_out"]


def test_bursts_do_not_make_noise_look_learnable_or_narrow_the_interval(plain):
    classes = {f"c{n}": photos(0, 12, seed=n) for n in range(4)}
    once, thrice = score(plain, filed(**classes)), score(plain, filed(**{k: bursts(v) for k, v in classes.items()}))
    assert (thrice["photos"], thrice["accuracy"] < 45) == (144, True)
    assert np.ptp(thrice["interval"]) > 0.8 * np.ptp(once["interval"])
    assert any("held out together with it: 96 photos" in note for note in thrice["notes"])


def test_near_duplicates_are_found_among_many_wide_rows():
    random = np.random.default_rng(0)
    features = random.standard_normal((2100, 600), np.float32)
    features[-50:] = features[:50] + 0.5 * random.standard_normal((50, 600), np.float32)
    groups = groups_of(features, reach_of(features, np.arange(2100) % 2))
    assert groups.tolist() == [*range(2050), *range(50)]


def test_a_chain_of_frames_is_one_group_in_any_order():
    angles = np.array([0, 0.2, 0.4, 2, 0.1, 0.3])
    frames = np.stack([np.cos(angles), np.sin(angles)], 1)
    assert groups_of(frames, np.full(6, 1 - np.cos(0.11))).tolist() == [0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("with_classifier", [False, True])
def test_misfiled_photos_are_the_suspects(plain, with_classifier):
    classifier = taught(plain, "a", "b", "c") if with_classifier else None
    a, b, c = (photos(n, 15) for n in range(3))
    assert score(plain, filed(a=a, b=b, c=c), classifier)["suspect_labels"] == []
    a[3], c[7] = photos(1, 1, seed=5), photos(0, 1, seed=5)
    found = score(plain, filed(a=a, b=b, c=c), classifier)["suspect_labels"]
    assert {(each["path"], each["id"], each["label"], each["predicted"]) for each in found} == {
        ("a/3.jpg", "a3", "a", "b"),
        ("c/7.jpg", "c7", "c", "a"),
    }


@pytest.mark.parametrize("lonely", [photos(2, 1), bursts(photos(2, 1))])
def test_a_class_of_one_photo_is_taught_but_not_scored(plain, lonely):
    scores = score(plain, filed(a=photos(0, 5), b=photos(1, 5), c=lonely))
    assert (scores["balanced_accuracy"], scores["photos"], scores["left_out"]) == (100, 10, len(lonely))
    assert scores["classes"][2] == {"label": "c", "photos": 0, "recall": None, "precision": None}
    assert any("single photo" in note and "'c'" in note for note in scores["notes"])


@pytest.mark.parametrize("counts", [(), (0, 0), (5,), (1, 1), (5, 1)])
def test_too_little_is_refused(plain, counts):
    with pytest.raises(InputError, match=r"too little|no labelled photos"):
        score(plain, filed(**{f"c{n}": photos(n, count) for n, count in enumerate(counts)}))


def test_a_classifier_is_scored_on_new_photos_of_its_own_classes(plain):
    classifier = taught(plain, "Red fox", "b", "c")
    foxes = np.concatenate([photos(0, 6, 3), photos(0, 3, seed=9)])
    scores = score(plain, filed(red_fox=foxes, b=photos(1, 6, 3), other=photos(9, 4)), classifier, curve=True)
    right = classifier.predict(foxes[:6]).count("Red fox") + classifier.predict(photos(1, 6, 3)).count("b")
    assert (scores["photos"], scores["left_out"]) == (12, 7)
    assert scores["accuracy"] == pytest.approx(100 * right / 12, abs=0.01)
    assert scores["confusion"]["labels"][:2] == ["Red fox", "b"]
    assert scores["untaught"] == [{"label": "other", "photos": 4, "unknown": 100}]
    assert "Left out, since the classifier was taught them: 3 photos." in scores["notes"]
    assert len(scores["curve"]["points"]) > 1


def test_a_classifier_needs_one_new_photo_of_a_shared_class(plain):
    classifier = taught(plain, "a", "b")
    assert score(plain, filed(a=photos(0, 1)), classifier, curve=True)["accuracy"] == 100
    assert score(plain, filed(a=photos(0, 4)), taught(plain, "a"))["suspect_labels"] == []
    with pytest.raises(InputError, match="the classifier knows 'a', 'b'"):
        score(plain, filed(z=photos(0, 4)), classifier)
    with pytest.raises(InputError, match="taught every one"):
        score(plain, filed(a=photos(0, 3, seed=9)), classifier)


def test_folds_keep_the_options_and_the_heap_less_their_own_photos(plain, monkeypatch):
    calls, fit = [], Builder.classifier
    monkeypatch.setattr(Builder, "classifier", lambda *given: calls.append(given[1:4]) or fit(*given))
    a, b, options = photos(0, 4), photos(1, 4), FitOptions(seed=3)
    score(plain, filed(a=a, b=b), options=options, heap=np.concatenate([bursts(a, 1), b, photos(0, 12, seed=4)]))
    for evidence, heap, used in calls[:4]:
        shots = np.concatenate([each.features for each in evidence.values()])
        held = [row for row in np.concatenate([a, b]) if not (shots == row).all(1).any()]
        assert (len(held), len(heap), used) == (2, 18, options)
        assert min(np.linalg.norm(heap - row, axis=1).min() for row in held) > 1


def test_a_trained_model_competes_with_base_classes_and_attributes(model, world):
    first, second, third = world.test[:3]
    labelled = {"x": Checked(world.sample(first, 3), world.row(first)), "y": Checked(world.sample(second, 3))}
    labelled["z"] = Checked(np.empty((0, model.width), np.float32), world.row(third))
    scores = score(model, labelled, options=FitOptions(include_base=True))
    assert [(each["label"], each["photos"]) for each in scores["classes"]][-3:] == [("x", 3), ("y", 3), ("z", 0)]
    base = {world.names[n]: Checked(world.sample(n, 4)) for n in (0, 1)}
    assert score(model, base, model.fit({}, include_base=True))["photos"] == 8


def test_the_curve_rises_where_more_photos_help(plain):
    curve = score(plain, filed(**{f"c{n}": photos(n, 10, 2.5) for n in range(10)}), curve=True)["curve"]
    assert [point["photos"] for point in curve["points"]] == [1, 2, 3, 5, 9]
    assert curve["points"][0]["accuracy"] + 15 < curve["points"][-1]["accuracy"]
    assert curve["verdict"].startswith("More photos should help")
    assert "help little" in verdict([{"photos": 20, "accuracy": 80}, {"photos": 40, "accuracy": 80.5}])
    assert "too few" in verdict([{"photos": 1, "accuracy": 80}])


def test_the_interval_is_wilsons():
    assert wilson(0.8, 10) == [49.02, 94.33]


def test_scoring_can_be_called_off(plain):
    (signal := threading.Event()).set()
    with cancelled_by(signal), pytest.raises(CancelledError):
        score(plain, filed(a=photos(0, 3), b=photos(1, 3)))


def test_scoring_imports_no_reporting_library():
    code = f"""
import sys, numpy
from data_cache.cache.contents import Source
from hallucinator import model as m
from hallucinator.scoring.scores import Checked, score
source, rows = Source("test", {WIDTH}), numpy.random.default_rng(0).random((2, 4, {WIDTH}), "float32")
plain = m.Model(m.Fitters(m.Fitter(m.Untrained.of(source))), m.Encoders(source, None, "cpu"))
score(plain, dict(zip("ab", map(Checked, rows))), curve=True)
assert not {{"matplotlib", "jinja2", "sklearn"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)
