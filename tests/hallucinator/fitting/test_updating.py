import unicodedata

import numpy as np
import pytest

from data_cache.common.errors import MismatchError
from hallucinator import Evidence, InputError, Model
from tests.helpers import World, trained, untrained


@pytest.fixture(scope="module")
def shots(world):
    return {name: Evidence(features=world.sample(number, 3)) for name, number in zip("ab", world.test, strict=False)}


def test_a_trained_classifier_is_not_refitted_on_the_bare_backbone(model_folder, cache, shots):
    classifier = Model.load(model_folder).fit(shots)
    with pytest.raises(MismatchError, match=f"needs the model '{model_folder.name}' of 'class 00'"):
        untrained(cache.source).update(classifier, add={"c": shots["a"]})


def test_nor_by_a_model_of_other_classes(model, shots, tmp_path):
    other = World(2)
    other.names = ["x", "class 00"]
    with pytest.raises(MismatchError, match=r"needs the model .* but this is the model .* of 'class 00', 'x'"):
        trained(other.cache(tmp_path, attributes=False, split=False)).update(model.fit(shots))


def test_nor_by_a_retrained_model_that_cannot_use_its_evidence(model, world, shots, tmp_path):
    retrained = trained(world.cache(tmp_path, attributes=False))
    assert retrained.update(model.fit(shots)).summary()["model"]["id"] == retrained.summary()["id"]
    with pytest.raises(MismatchError, match=r"cannot use its evidence: class 'c'.*not trained on attributes"):
        retrained.update(model.fit({**shots, "c": Evidence(attributes=world.row(3))}), remove=["a"])


def test_an_untrained_classifier_may_move_to_a_trained_model(model, cache, shots, world):
    queries = world.sample(3, 5)
    assert model.update(untrained(cache.source).fit(shots)).classify(queries) == model.fit(shots).classify(queries)


def test_adding_and_removing_one_label_is_refused(model, shots):
    with pytest.raises(InputError, match="'a' is both added and removed"):
        model.update(model.fit(shots), add={"a": shots["b"]}, remove=["a"])


def test_a_label_is_one_class_however_its_accent_was_typed(model, shots):
    decomposed = unicodedata.normalize("NFD", "café")
    classifier = model.fit({decomposed: shots["a"], "b": shots["b"]})
    assert classifier.labels == model.update(classifier, add={"café": shots["a"]}).labels == ["café", "b"]
    assert model.update(classifier, remove=[decomposed]).labels == ["b"]
    assert list(model.augment({decomposed: shots["a"]}, 1)) == [decomposed]


@pytest.mark.parametrize("label", [".", "..", "a/../b"])
def test_a_label_that_no_url_can_address_is_refused(model, shots, label):
    with pytest.raises(InputError, match="URL"):
        model.fit({label: shots["a"]})


def test_one_shot_given_three_times_counts_once(model, world):
    shot, queries = world.sample(3, 1), world.sample(3, 9)
    thrice = model.fit({"a": Evidence(features=np.repeat(shot, 3, 0))})
    assert thrice.classify(queries) == model.fit({"a": Evidence(features=shot)}).classify(queries)
