import shutil
import unicodedata
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hallucinator import Classifier, Evidence, InputError, Model
from hallucinator.core.support import Support
from tests.helpers import trained


@pytest.fixture(scope="module")
def evidence(world):
    a, b, c, d = world.test[:4]
    return {
        "one shot": Evidence(features=world.sample(a, 1)),
        "many shots": Evidence(features=world.sample(b, 12)),
        "attributes": Evidence(attributes=world.row(c)),
        "both": Evidence(features=world.sample(d, 2), attributes=world.row(d)),
    }


@pytest.fixture(scope="module")
def queries(world):
    return np.concatenate([world.sample(number, 25) for number in world.test[:4]])


def close(one, other):
    np.testing.assert_allclose(one, other, atol=1e-4)


def test_every_kind_of_evidence_holds_its_own_in_one_classifier(model, evidence, queries):
    classifier = model.fit(evidence)
    hits = np.array(classifier.predict(queries)) == np.repeat(classifier.labels, 25)
    assert hits.reshape(4, 25).mean(1).min() > 0.6


@given(st.permutations(range(4)), st.integers(0, 99), st.integers(1, 30), st.booleans())
def test_no_order_or_batch_size_changes_an_answer(model, evidence, queries, order, seed, batch, include_base):
    random, labels = np.random.default_rng(seed), [list(evidence)[place] for place in order]
    shuffled = {label: evidence[label] for label in labels}
    shuffled["many shots"] = Evidence(features=random.permutation(evidence["many shots"].features))
    shuffled["attributes"] = Evidence(attributes=dict(reversed(evidence["attributes"].attributes.items())))
    one, other, rows = model.fit(evidence, include_base), model.fit(shuffled, include_base), random.permutation(100)
    found = np.concatenate(
        [other.predict_proba(queries[rows[start : start + batch]]) for start in range(0, 100, batch)]
    )
    close(found[:, [other.labels.index(label) for label in one.labels]], one.predict_proba(queries)[rows])


@given(st.integers(0, 2**40), st.sampled_from([None, 1, 7]), st.booleans())
def test_a_saved_classifier_answers_and_updates_as_before(
    model, evidence, queries, tmp_path_factory, seed, count, base
):
    classifier, path = model.fit(evidence, base, count, seed), tmp_path_factory.getbasetemp() / "birds"
    classifier.save(path)
    loaded = Classifier.load(path)
    assert loaded.classify(queries) == classifier.classify(queries)
    assert model.update(loaded).classify(queries) == classifier.classify(queries)


def test_a_copied_model_gives_the_same_answers(model, model_folder, evidence, queries, tmp_path):
    copy = Model.load(shutil.copytree(model_folder, tmp_path / "elsewhere"))
    assert copy.fit(evidence, True).classify(queries) == model.fit(evidence, True).classify(queries)
    assert copy.summary() == model.summary()


def test_adding_and_removing_classes_equals_fitting_afresh(model, evidence, queries):
    first = model.fit({"both": evidence["one shot"], "gone": evidence["attributes"]})
    changed = model.update(first, add=evidence, remove=["gone"])
    close(
        changed.predict_proba(queries),
        model.fit({label: evidence[label] for label in changed.labels}).predict_proba(queries),
    )
    assert first.labels == ["both", "gone"]
    with pytest.raises(InputError, match="no class 'gone'"):
        model.update(changed, remove=["gone"])


def test_very_many_classes_get_fewer_synthetic_features_and_the_same_answers(model, world):
    evidence = {str(n): Evidence(features=world.sample(n % 40, 1 + n // 40)) for n in range(480)}
    queries = np.concatenate([world.sample(n, 20) for n in range(40)])
    usual, pair, full = (model.fit(evidence, n_synthetic=n).logits(queries) for n in (None, 2, 20))
    np.testing.assert_array_equal(usual, pair)
    assert (usual.argmax(1) % 40 == full.argmax(1) % 40).mean() > 0.9


def test_base_classes_can_be_added_to_removed_and_outlive_their_model(model, cache, world):
    name = model.base_classes[0]
    plain = model.fit({}, include_base=True)
    assert plain.labels == model.base_classes
    assert np.mean([plain.predict(world.sample(world.names.index(n), 20)).count(n) for n in plain.labels]) > 12
    taught = model.fit({name: Evidence(features=world.sample(world.test[0], 40))}, include_base=True)
    assert taught.labels == plain.labels
    strangers = world.sample(world.test[0], 20)
    assert taught.predict(strangers).count(name) > plain.predict(strangers).count(name)
    assert model.update(model.update(plain, remove=[name])).labels == plain.labels[1:]
    assert sorted(trained(cache, fit_on="train").update(plain).labels) == plain.labels


def test_hallucinations_are_seeded_and_as_long_as_the_shots(model, evidence, cache):
    features = model.augment(evidence, 31, seed=3)
    assert {rows.shape for rows in features.values()} == {(31, 24)}
    assert np.array_equal(features["both"], model.augment(evidence, 31, seed=3)["both"])
    assert not np.allclose(features["both"], model.augment(evidence, 31, seed=4)["both"])
    close(
        np.linalg.norm(features["many shots"], axis=1), np.linalg.norm(evidence["many shots"].features, axis=1).mean()
    )
    usual = np.linalg.norm(cache.features, axis=1).mean()
    assert np.linalg.norm(features["attributes"], axis=1) == pytest.approx(usual, rel=0.05)


def test_augment_returns_what_the_head_is_fitted_on(model, evidence):
    recipe, shots = model.fitters.pick().recipe, evidence["many shots"].features
    support = Support.of(recipe.space(torch.from_numpy(shots))[None], torch.tensor([len(shots)]), {})
    returned = model.augment({"x": Evidence(features=shots)}, 9)["x"]
    assert recipe.space.whitening is not None
    close(recipe.space(torch.from_numpy(returned)), recipe.hallucinate(support, 9, [zlib.crc32(b"0 x")])[0, 0])


def test_classes_are_hallucinated_independently_of_each_other(model, evidence):
    together = model.augment({"x": evidence["both"], "y": evidence["both"], "z": evidence["attributes"]})
    close(model.augment({"y": evidence["both"]})["y"], together["y"])
    scatter = [(together[label] - together[label].mean(0)).ravel() for label in "xy"]
    assert abs(np.corrcoef(scatter)[0, 1]) < 0.15


def test_attributes_go_by_name_or_as_a_list(model, world):
    by_name, listed = (
        model.augment({"x": Evidence(attributes=row)}, 2)["x"] for row in (world.row(3), world.attributes[3])
    )
    assert np.array_equal(by_name, listed)


def test_a_row_with_names_is_read_by_them_even_if_it_is_no_mapping(model, world):
    series = pytest.importorskip("pandas").Series(world.row(3))[::-1]
    assert model.fit({"x": Evidence(attributes=series)}).evidence["x"].attributes == world.row(3)


def test_saving_replaces_a_classifier_but_no_other_file(model, evidence, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(b"precious")
    for labels in (["both"], list(evidence)):
        model.fit({label: evidence[label] for label in labels}).save(tmp_path / "birds")
        assert Classifier.load(tmp_path / "birds").labels == labels
    with pytest.raises(InputError, match="exists and is not a classifier"):
        model.fit(evidence).save(tmp_path / "photo.jpg")


def test_a_classifier_of_one_class_tells_known_from_unknown(model, world):
    def rejected(shift, rate):
        predictions = []
        for number, other in zip(world.test, np.roll(world.test, shift), strict=True):
            classifier = model.fit({"only": Evidence(features=world.sample(number, 5))})
            predictions += classifier.classify(world.sample(other, 50), false_reject_rate=rate)
        assert {(each["label"], each["probability"]) for each in predictions} == {("only", 1)}
        return np.mean([each["unknown"] for each in predictions])

    assert rejected(0, 0.05) < 0.15 < rejected(0, 0.4) < 0.6 < rejected(1, 0.05)
    assert rejected(1, 0) == 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (Evidence(), "there is no evidence"),
        (Evidence(features=np.ones(5)), "width 5, but the model's have width 24"),
        (Evidence(features=np.full(24, np.nan)), "holds NaN"),
        (Evidence(attributes=[1, 2]), "got 2 attributes, but the model has 5"),
        (Evidence(attributes=[1, 2, 3, 4, float("nan")]), "'trait 4' is NaN"),
        (Evidence(attributes={"trait 0": 1, "beak": 2}), "missing attributes: 'trait 1', .*unknown attributes: 'beak'"),
        (Evidence(images=[b"photo"]), "imported vectors and has no backbone"),
    ],
)
def test_bad_evidence_is_refused_with_its_class(model, given, message):
    with pytest.raises(InputError, match=f"class 'wren': .*{message}"):
        model.fit({"wren": given})


def test_bad_labels_options_and_kinds_are_refused(model, evidence):
    shot = evidence["one shot"]
    for arguments, message in [
        ([{}], "at least one class"),
        ([{"": shot}], "not empty"),
        ([{"é": shot, unicodedata.normalize("NFD", "é"): shot}], "given twice"),
        ([{"a": Evidence(description="a bird")}], "not trained on descriptions"),
        ([evidence, False, 0], "n_synthetic is 0"),
        ([evidence, False, None, -1], "seed must be a whole number"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(*arguments)


def test_a_classifier_from_another_backbone_or_a_damaged_file_is_refused(model, evidence):
    classifier = model.fit(evidence)
    with pytest.raises(InputError, match=r"another backbone.*elsewhere against world"):
        model.update(replace(classifier, fingerprint="elsewhere"))
    with pytest.raises(InputError, match="cut short"):
        Classifier.from_bytes(classifier.to_bytes()[:-9])


def test_a_backbone_alone_classifies_at_once_and_says_how_to_get_the_rest(badges):
    model, images = Model.pretrained(str(badges / "backbone")), badges / "images"
    names = ["plain_red_disc", "dotted_blue_square"]
    classifier = model.fit({name: Evidence(images=sorted((images / name).iterdir())[:5]) for name in names})
    known = classifier.classify(model.embed([path for name in names for path in sorted((images / name).iterdir())[5:]]))
    strangers = classifier.classify(model.embed(sorted(images.glob("striped_*/000.png"))))
    assert [each["label"] for each in known] == list(np.repeat(names, 7))
    assert np.mean([each["unknown"] for each in known]) < 0.2 < 0.4 < np.mean([each["unknown"] for each in strangers])
    for attempt in (lambda: model.fit({"a": Evidence(attributes=[1])}), lambda: model.fit({}, include_base=True)):
        with pytest.raises(InputError, match="hallucinate build"):
            attempt()
