"""Training is kept only where cross-fitting shows that it helps."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch

from hallucinator import Evidence, Model
from hallucinator.core.dataset import Dataset
from hallucinator.training.folds import cross_fitting_folds
from tests.helpers import World, trained, untrained


def folds_of(cache, fit_on):
    return cross_fitting_folds(Dataset.of(cache, None, torch.device("cpu")), fit_on)


def test_every_class_is_a_validation_class_once_and_never_in_its_own_fold(tmp_path):
    world = World(11)
    folds = folds_of(world.cache(tmp_path, rows=5, split=False), "all")
    assert sorted(name for fold in folds for name in fold.validation.names) == world.names
    assert all(sorted(fold.tuning.names + fold.validation.names) == world.names for fold in folds)


@pytest.mark.parametrize(("split", "fit_on"), [(True, "all"), (False, "train+val")])
def test_test_classes_that_will_be_scored_are_in_no_fold(tmp_path, split, fit_on):
    cache = World(12).cache(tmp_path, rows=5, split=split)
    used = {name for fold in folds_of(cache, fit_on) for name in fold.tuning.names + fold.validation.names}
    assert used == {cache.index.class_names[number] for number in cache.index.classes("train", "val")}


def test_the_verdict_is_one_sentence_with_both_figures(model):
    figures = model.summary()["comparison"]["new classes"]
    assert figures["trained"] > figures["untrained"] + 3
    pattern = rf"Training [^.]*{figures['trained']}% against {figures['untrained']}% untrained on new classes.*\."
    assert re.fullmatch(pattern, model.summary()["verdict"])


@pytest.mark.parametrize("attributes", [False, True])
def test_where_training_does_not_help_photos_get_the_untrained_answers(tmp_path, attributes):
    world = World(8)
    world.noise = 0.05 * np.eye(24)  # Every method is always right, so none can gain.
    cache = world.cache(tmp_path, rows=6, attributes=attributes, split=False)
    trained(cache).save(tmp_path / "model")
    model, plain, queries = Model.load(tmp_path / "model"), untrained(cache.source), world.sample(1, 9)
    assert model.summary()["verdict"].startswith("Training gave no clear gain")
    new = {"a": Evidence(features=world.sample(0, 2)), "b": Evidence(features=world.sample(1, 2))}
    assert model.fit(new).classify(queries) == plain.fit(new).classify(queries)
    everything = {name: Evidence(features=world.sample(number, 6)) for number, name in enumerate(world.names)}
    own = model.fit({}, include_base=True)
    np.testing.assert_allclose(own.predict_proba(queries), plain.fit(everything).predict_proba(queries), atol=1e-4)
    assert model.update(own, remove=world.names[:1]).predict(queries) == [world.names[1]] * 9
    if attributes:
        by_rows = model.fit({str(number): Evidence(attributes=world.row(number)) for number in (0, 1)})
        assert by_rows.predict(queries) == ["1"] * 9


@pytest.mark.parametrize(("classes", "rows"), [(3, 10), (8, 1), (1, 1)])
def test_too_little_to_train_on_gives_an_untrained_model_that_knows_the_classes(tmp_path, classes, rows):
    world = World(classes)
    model = trained(world.cache(tmp_path, rows, split=False))
    assert model.summary()["verdict"] == "The model is untrained, since training needs 4 classes with 2 photos each."
    assert model.fit({}, include_base=True).predict(world.sample(0, rows)[:1]) == world.names[:1]


def test_added_classes_take_few_of_the_base_classes_rows(model, world):
    old = [world.names.index(name) for name in model.base_classes]
    queries, truth = np.concatenate([world.sample(number, 21) for number in old]), np.repeat(model.base_classes, 21)
    added = {world.names[number]: Evidence(features=world.sample(number, 3)) for number in world.test}
    before, after = (model.fit(evidence, include_base=True) for evidence in ({}, added))
    assert np.mean(after.predict(queries) == truth) > np.mean(before.predict(queries) == truth) - 0.04
    assert np.mean([after.predict(world.sample(n, 20)).count(world.names[n]) for n in world.test]) > 8


def test_validation_gives_the_inner_layers_the_weight_that_they_earn(world, tmp_path):
    cache = world.cache(tmp_path, attributes=False)
    noise = np.random.default_rng(0).normal(3, 2, cache.features.shape).astype(np.float32)
    source = replace(cache.source, width=48, backbone={"name": "other", "blocks": {"output": 24, "layer": 24}})
    shares = []
    for blocks in ([cache.features, noise], [noise, cache.features]):
        model = trained(replace(cache, features=np.hstack(blocks), source=source))
        weights = model.fit({}, include_base=True).space.gains.square()
        shares.append(weights[24:].sum() / weights.sum())
    assert shares[0] < 0.3 < 0.6 < shares[1]


def test_a_few_large_classes_all_take_their_turn(tmp_path):
    assert len(folds_of(World(10, width=2).cache(tmp_path, rows=5000, split=False), "all")) == 5


def test_a_single_added_class_is_not_handicapped(model, world):
    found = [
        model.fit({"new": Evidence(features=world.sample(number, 3))}, True)
        .predict(world.sample(number, 20))
        .count("new")
        for number in world.test
    ]
    assert np.mean(found) > 12


@pytest.mark.parametrize("n_added", [0, 10])
def test_favouring_base_classes_leaves_their_false_reject_rate_alone(model, world, n_added):
    added = {str(number): Evidence(features=world.sample(number, 3)) for number in world.test[:n_added]}
    queries = np.concatenate([world.sample(world.names.index(name), 21) for name in model.base_classes])
    assert np.mean([answer["unknown"] for answer in model.fit(added, True).classify(queries)]) < 0.12
