import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, Ridge

from data_cache.cache.contents import Source
from hallucinator import Classifier, Evidence
from hallucinator.recipes.untrained.ridge import leave_one_out_error, ridge_weights
from tests.helpers import untrained

BLOCKS = {"output": 64, "layer mean": 64, "layer deviation": 64}


class Domain:
    """Classes that share a direction, and differ in the blocks that are `telling`."""

    def __init__(self, seed=0, telling=(1, 1, 1), n_classes=6):
        self.random = np.random.default_rng(seed)
        self.means = (
            1.5 * self.random.normal(size=192) + self.random.normal(size=(n_classes, 192)) * np.repeat(telling, 64) / 2
        )

    def sample(self, number, n):
        return (self.means[number] + self.random.normal(size=(n, 192))).astype(np.float32)

    def evidence(self, shots):
        counts = np.broadcast_to(shots, len(self.means))
        return {str(number): Evidence(features=self.sample(number, n)) for number, n in enumerate(counts)}

    def queries(self, n=60):
        numbers = range(len(self.means))
        return np.concatenate([self.sample(number, n) for number in numbers]), np.repeat(list(map(str, numbers)), n)


@pytest.fixture(scope="module")
def model():
    return untrained(Source("blocks", 192, {"name": "other", "blocks": BLOCKS}))


def unknown_share(classifier, vectors, rate=0.05):
    return np.mean([answer["unknown"] for answer in classifier.classify(vectors, 1, rate)])


@pytest.mark.parametrize("shape", [(12, 30), (30, 12)])
def test_either_form_of_the_regression_is_scikit_learns(shape):
    rows, targets = torch.randn(*shape, generator=torch.manual_seed(0)), torch.eye(3).repeat(shape[0] // 3, 1)
    theirs = Ridge(0.3, fit_intercept=False).fit(rows.double(), targets).coef_
    np.testing.assert_allclose(ridge_weights(rows[None], targets, torch.tensor([0.3]))[0], theirs, atol=1e-4)


def test_the_leave_one_out_error_is_that_of_refitting_without_each_row():
    rows, targets = torch.randn(9, 5, generator=torch.manual_seed(0)), torch.eye(3).repeat(3, 1)
    padded, errors = torch.cat([rows, torch.full((9, 1), 1 / 3)], 1), 0
    for row in range(9):
        others = torch.arange(9) != row
        guess = Ridge(0.1, fit_intercept=False).fit(padded[others], targets[others]).predict(padded[[row]])
        errors += np.square(guess - targets[row].numpy()).sum()
    assert leave_one_out_error(rows @ rows.T, targets) == pytest.approx(errors, rel=1e-3)


@pytest.mark.parametrize("block", range(3))
def test_the_shots_move_the_weight_to_the_block_that_tells_the_classes_apart(model, block):
    weights = [
        model.fit(Domain(telling=2 * np.eye(3)[telling]).evidence(8)).weights.square().sum(0).view(3, 64).sum(1)
        for telling in (block, (block + 1) % 3)
    ]
    shares = [each[block] / each.sum() for each in weights]
    assert shares[0] > 0.8 > 0.2 > shares[1]


@given(st.lists(st.integers(1, 6), min_size=1, max_size=6), st.integers(0, 99))
def test_no_order_or_length_of_the_shots_changes_an_answer(model, counts, seed):
    domain = Domain(seed, n_classes=len(counts))
    evidence, (queries, _) = domain.evidence(counts), domain.queries(3)
    turned = {label: Evidence(features=7 * each.features[::-1]) for label, each in reversed(evidence.items())}
    one, other = model.fit(evidence), Classifier.from_bytes(model.fit(turned).to_bytes())
    np.testing.assert_allclose(other.predict_proba(queries)[:, ::-1], one.predict_proba(queries), atol=1e-3)
    np.testing.assert_allclose(other.resemblance.thresholds, one.resemblance.thresholds, atol=1e-3)


@pytest.mark.parametrize("shots", [1, 5, 60])
def test_strangers_are_unknown_from_the_first_shot_and_known_photos_seldom(model, shots):
    domain = Domain()
    classifier, (queries, _) = model.fit(domain.evidence(shots)), domain.queries()
    assert unknown_share(classifier, queries) < 0.1
    assert unknown_share(classifier, Domain(1).queries()[0]) > 0.98
    assert unknown_share(classifier, Domain(1).queries()[0], rate=0) == 0


def test_with_many_shots_the_false_reject_rate_is_the_one_asked_for(model):
    domain = Domain()
    assert unknown_share(model.fit(domain.evidence(400)), domain.queries(200)[0], 0.2) == pytest.approx(0.2, abs=0.07)


def test_a_class_unlike_the_rest_is_not_unknown(model):
    domain, other = Domain(), Domain(1)
    classifier = model.fit({**domain.evidence(5), "background": Evidence(features=other.sample(0, 5))})
    assert unknown_share(classifier, other.sample(0, 100)) < 0.15


def test_copies_count_once_and_a_burst_of_near_copies_rejects_nothing_more(model):
    domain = Domain()
    evidence, (queries, _) = domain.evidence(1), domain.queries()

    def repeated(noise):
        jitter = noise * domain.random.normal(size=(3, 192))
        return model.fit({label: Evidence(features=each.features + jitter) for label, each in evidence.items()})

    assert [each["shots"] for each in repeated(1e-6).summary()["classes"]] == [1] * 6
    assert repeated(1e-6).predict(queries) == model.fit(evidence).predict(queries)
    assert unknown_share(repeated(0.05), queries) < 0.1


def test_a_class_of_two_shots_holds_its_own_beside_classes_of_forty(model):
    domain = Domain()
    queries, labels = domain.queries()
    hits = np.array(model.fit(domain.evidence([2, 2, 2, 40, 40, 40])).predict(queries)) == labels
    assert hits.reshape(6, -1).mean(1).min() > 0.6


@pytest.mark.parametrize("shots", [1, 5])
def test_logistic_regression_learns_as_much_from_augment_as_from_the_shots(model, shots):
    scores = []
    for seed in range(5):
        domain = Domain(seed, telling=(1, 0, 0))
        evidence, (queries, labels) = domain.evidence(shots), domain.queries()
        fakes = model.augment(evidence, 100)
        for rows in ([each.features for each in evidence.values()], list(fakes.values())):
            head = LogisticRegression(max_iter=500).fit(np.concatenate(rows), np.repeat(list(fakes), len(rows[0])))
            scores.append(head.score(queries, labels))
    real, hallucinated = np.reshape(scores, (-1, 2)).mean(0)
    assert hallucinated > real - 0.01


def test_hallucinations_are_seeded_and_spread_like_real_photos(model):
    domain = Domain()
    evidence = domain.evidence(5)
    fakes = model.augment(evidence, 301, seed=1)["0"]
    assert np.array_equal(fakes, model.augment(evidence, 301, seed=1)["0"])
    assert not np.allclose(fakes, model.augment(evidence, 301, seed=2)["0"])
    assert fakes.var(0).sum() == pytest.approx(domain.sample(0, 300).var(0).sum(), rel=0.2)


def test_the_same_photo_in_two_classes_and_a_single_photo_give_finite_answers(model):
    shot = Evidence(features=Domain().sample(0, 1))
    for evidence in ({"a": shot}, {"a": shot, "b": shot}):
        assert np.isfinite(model.fit(evidence).predict_proba(shot.features)).all()
        assert np.isfinite(model.augment(evidence, 3)["a"]).all()
