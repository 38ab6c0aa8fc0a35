"""One store, served under one model after another."""

import pytest
from fastapi.testclient import TestClient

from hallucinator import Evidence, Model
from service.http.app import create_app
from service.http.server import usual_backbone
from service.http.store import Store
from tests.helpers import picture, trained, untrained


@pytest.fixture
def under(tmp_path):
    """A client of the store under some model. The service's own thread settings are undone afterwards."""
    import torch

    threads = torch.get_num_threads()
    yield lambda model: TestClient(create_app(model, Store(tmp_path), key=None, hosts=[], queue=4), "http://localhost")
    torch.set_num_threads(threads)


@pytest.fixture
def classes(world):
    return [{"label": str(number), "features": world.sample(number, 2).tolist()} for number in world.test[:3]]


def test_retraining_makes_a_classifier_stale_and_one_call_refits_it(under, model, cache, classes):
    assert under(model).put("/classifiers/c", json={"classes": classes}).json()["stale"] is False
    client, queries = under(trained(cache, fit_on="train")), {"features": classes[0]["features"]}
    assert client.get("/classifiers").json()["classifiers"][0]["stale"] is True
    assert client.post("/classifiers/c/refit", headers={"If-Match": '"old"'}).status_code == 412
    assert client.post("/classifiers/c/refit").json()["stale"] is False
    stored, fresh = (
        client.post("/classify", json={**way, "queries": queries})
        for way in ({"classifier": "c"}, {"classes": classes})
    )
    assert stored.json() == fresh.json()


def test_under_the_bare_backbone_a_trained_classifier_answers_but_is_not_changed(under, model, cache, classes):
    revision = under(model).put("/classifiers/c", json={"classes": classes}).json()["revision"]
    client, shots = under(untrained(cache.source)), {"features": classes[0]["features"]}
    assert client.post("/classify", json={"classifier": "c", "queries": shots}).status_code == 200
    for refused in (
        client.put("/classifiers/c/classes/new", json=shots),
        client.delete(f"/classifiers/c/classes/{classes[0]['label']}"),
        client.post("/classifiers/c/refit"),
    ):
        assert (refused.status_code, "needs the model" in refused.json()["detail"]) == (409, True)
    assert client.get("/classifiers/c").json()["revision"] == revision


def test_with_no_training_the_service_augments_and_plots(under, cache, classes):
    client = under(untrained(cache.source))
    assert len(client.post("/augment", json={"classes": classes}).json()["classes"][0]["features"]) == 300
    assert all(each["hallucinated"] for each in client.post("/plot", json={"classes": classes}).json()["classes"])
    assert client.post("/augment", json={"classes": [{**classes[0], "label": ".."}]}).status_code == 422


def test_a_store_names_the_backbone_that_its_classifiers_were_made_with(model, tmp_path):
    store, hub = Store(tmp_path), Model.pretrained("resnet18.a1_in1k")
    store.put("imported", model.fit({}, include_base=True))
    assert usual_backbone(tmp_path) is None
    store.put("photos", hub.fit({"a": Evidence(images=picture())}))
    assert usual_backbone(tmp_path) == hub.fingerprint
