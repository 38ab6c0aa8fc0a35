import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_cache.cache.contents import Source
from hallucinator import Classifier, Evidence, InputError, Model
from hallucinator.evidence import MOST_UNLABELLED
from tests.helpers import untrained


class Clusters:
    """Five classes that one shot each tells apart only roughly."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.means = 1.5 * self.random.normal(size=64) + 0.6 * self.random.normal(size=(5, 64))

    def sample(self, counts):
        labels = np.arange(5).repeat(counts)
        return (self.means[labels] + self.random.normal(size=(len(labels), 64))).astype(np.float32), labels.astype(str)

    def shots(self):
        return {label: Evidence(features=row) for row, label in zip(*self.sample(1), strict=True)}


@pytest.fixture(scope="module")
def plain():
    return untrained(Source("plain", 64))


def gain(model, counts, strangers=0):
    """On photos that are not in the heap, as the mean over several sets of classes."""
    gains = []
    for seed in range(6):
        world = Clusters(seed)
        shots, (heap, _), (queries, labels) = world.shots(), world.sample(counts), world.sample(60)
        heap = np.concatenate([heap, Clusters(99).sample(strangers)[0]])
        before, after = (model.fit(shots, unlabelled=rows).predict(queries) for rows in (None, heap))
        gains.append(np.mean(after == labels) - np.mean(before == labels))
    return np.mean(gains)


def test_an_uneven_heap_helps_with_or_without_strangers(plain):
    assert gain(plain, [60, 40, 30, 20, 10]) > 0.05
    assert gain(plain, [60, 40, 30, 20, 10], strangers=16) > 0.05


@pytest.mark.parametrize("counts", [[180, 5, 5, 5, 5], [200, 0, 0, 0, 0], [1, 1, 1, 0, 0]])
def test_a_heap_that_is_mostly_one_class_or_tiny_does_no_harm(plain, counts):
    assert gain(plain, counts) > -0.01


@pytest.mark.parametrize("kind", ["shots", "attributes", "base"])
def test_a_trained_model_learns_from_a_heap_whatever_its_classes_are_known_by(model, world, kind):
    known = range(len(world.names)) if kind == "base" else world.test
    gains = []
    for turn in range(4):
        classes = {
            world.names[n]: Evidence(attributes=world.row(n))
            if kind == "attributes"
            else Evidence(features=world.sample(n, 2 + turn)[0])
            for n in world.test
        }
        heap, queries = (np.concatenate([world.sample(n, rows + turn) for n in known]) for rows in (30, 40))
        before, after = (model.fit(classes, kind == "base", unlabelled=rows) for rows in (None, heap))
        truth = np.repeat([world.names[n] for n in known], 40 + turn)
        gains.append(np.mean(after.predict(queries) == truth) - np.mean(before.predict(queries) == truth))
        assert np.mean([answer["unknown"] for answer in after.classify(queries)]) < 0.15
    assert np.mean(gains) > 0


@given(st.integers(0, 99))
def test_the_heap_is_kept_and_no_order_or_company_changes_an_answer(plain, seed):
    world = Clusters(seed)
    shots, heap, queries = world.shots(), world.sample(8)[0], world.sample(1)[0]
    classifier = plain.fit(shots, unlabelled=heap)
    again = plain.update(Classifier.from_bytes(plain.fit(shots, unlabelled=heap[::-1].tolist()).to_bytes()))
    alone = np.concatenate([again.predict_proba(query) for query in queries])
    np.testing.assert_allclose(alone, classifier.predict_proba(queries), atol=1e-4)
    assert plain.update(again, unlabelled=[]).classify(queries) == plain.fit(shots).classify(queries)


def test_a_large_heap_is_thinned_and_copies_count_once(plain):
    world = Clusters()
    assert plain.fit(world.shots(), unlabelled=world.sample(4000)[0]).summary()["unlabelled"] == MOST_UNLABELLED
    assert plain.fit(world.shots(), unlabelled=world.sample(1)[0].repeat(9, 0)).summary()["unlabelled"] == 5
    with pytest.raises(InputError, match="unlabelled: the vectors have width 3"):
        plain.fit(world.shots(), unlabelled=np.ones((20, 3)))


def test_a_heap_may_be_photos(badges):
    model, photos = Model.load(badges / "model"), sorted(badges.glob("images/plain_red_*/*.png"))
    shots = {path.parent.name: Evidence(images=path) for path in photos[::12]}
    from_photos, from_vectors = (model.fit(shots, unlabelled=heap) for heap in (photos, model.embed(photos)))
    np.testing.assert_allclose(from_photos.unlabelled, from_vectors.unlabelled, atol=1e-4)
