"""The default backbone with no training, on a little of two real sets."""

import numpy as np
import pytest

from hallucinator import Evidence, Model


@pytest.fixture(scope="module")
def model():
    return Model.pretrained()


@pytest.fixture(scope="module")
def sets(real_data, model):
    """(classes, 10, width) for each set."""
    folders = {name: sorted((real_data / "domains" / name / "images").iterdir()) for name in ("satellite", "steel")}
    return {
        name: np.stack([model.embed(sorted(c.iterdir())[:10]) for c in classes]) for name, classes in folders.items()
    }


@pytest.mark.parametrize(("shots", "least"), [(1, 0.55), (5, 0.8)])
def test_satellite_photos_are_learnt_well_and_honestly(model, sets, shots, least):
    hits, plain_hits, answers, strangers = [], [], [], []
    for turn in range(10):
        vectors = np.roll(sets["satellite"], turn, 1)
        classifier = model.fit({str(n): Evidence(features=rows[:shots]) for n, rows in enumerate(vectors)})
        queries, truth = np.concatenate(vectors[:, shots:]), np.arange(10).repeat(10 - shots)
        answers += classifier.classify(queries)
        hits += list(classifier.predict_proba(queries).argmax(1) == truth)
        means = vectors[:, :shots, :384].mean(1)
        plain_hits += list((queries[:, :384] @ means.T / np.linalg.norm(means, axis=1)).argmax(1) == truth)
        strangers += classifier.classify(np.concatenate(sets["steel"]))
    assert np.mean(hits) > max(least, np.mean(plain_hits) + 0.05)
    assert np.mean([each["probability"] for each in answers]) == pytest.approx(np.mean(hits), abs=0.08)
    assert np.mean([each["unknown"] for each in answers]) < 0.1
    assert np.mean([each["unknown"] for each in strangers]) > 0.9
