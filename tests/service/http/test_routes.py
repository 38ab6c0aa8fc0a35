import base64
import io
import json
import unicodedata
from urllib.parse import quote

import numpy as np
import pytest

from data_cache.cache.hdf5 import read_cache
from hallucinator import Classifier, Evidence, Model
from service.http import limits
from tests.helpers import b64, encoded, picture

RED, BLUE = "plain_red_disc", "dotted_blue_square"
VECTOR = [1.0] * 512
ONE = {"label": "a", "features": [VECTOR]}
QUERY = {"features": VECTOR}


@pytest.fixture
def photo(badges):
    return lambda name, number=0: badges / "images" / name / f"{number:03}.png"


@pytest.fixture
def body(photo):
    classes = [{"label": name, "images": [b64(photo(name, n)) for n in range(3)]} for name in (RED, BLUE)]
    return {"classes": classes, "queries": {"images": [b64(photo(RED, 5)), b64(photo(BLUE, 5))]}}


def labels(response):
    assert response.status_code == 200, response.text
    return [prediction["label"] for prediction in response.json()["predictions"]]


def test_a_photo_gets_the_same_vector_from_the_job_and_the_service(client, badges):
    cache = read_cache(badges / "cache.h5")
    images = [b64(badges / "images" / path) for path in cache.index.files.paths[::100]]
    np.testing.assert_allclose(
        client.post("/embed", json={"images": images}).json()["features"], cache.features[::100], atol=1e-4
    )


def test_classify_answers_as_the_library_does(client, body, badges, photo):
    model = Model.load(badges / "model")
    classifier = model.fit({name: Evidence(images=[photo(name, n) for n in range(3)]) for name in (RED, BLUE)})
    expected = classifier.classify(model.embed([photo(RED, 5), photo(BLUE, 5)]))
    response = client.post("/classify", json=body)
    assert labels(response) == [RED, BLUE]
    for served, direct in zip(response.json()["predictions"], expected, strict=True):
        assert served.keys() == direct.keys()
        assert served["probability"] == pytest.approx(direct["probability"], abs=1e-4)


def test_multipart_gives_the_answer_of_json(client, body, photo):
    row = {"label": "told", "attributes": {"shape": "star", "colour": "green", "pattern": "plain"}}
    files = [(name, photo(name, n).read_bytes()) for name in (RED, BLUE) for n in range(3)]
    files += [("queries", photo(name, 5).read_bytes()) for name in (RED, BLUE)]
    form = client.post("/classify", files=files, data={"top_k": "2", "classes": json.dumps([row])})
    assert labels(form) == [RED, BLUE]
    assert form.json() == client.post("/classify", json={**body, "classes": [row, *body["classes"]], "top_k": 2}).json()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_as_windows_saves_it_is_read(client, body, encoding):
    assert labels(
        client.post("/classify", content=json.dumps(body, indent=1).replace("\n", "\r\n").encode(encoding))
    ) == [RED, BLUE]


def test_base64_is_read_in_its_usual_forms(client, photo):
    data = photo(RED).read_bytes()
    forms = [b64(data), f"data:image/png;base64,{b64(data)}", base64.encodebytes(data).decode().replace("\n", "\r\n")]
    forms.append(base64.urlsafe_b64encode(data).decode().rstrip("="))
    features = np.array(client.post("/embed", json={"images": forms}).json()["features"])
    np.testing.assert_allclose(features, features[[0] * 4], atol=1e-5)


def test_augment_is_seeded_and_the_same_as_json_or_npz(client, body):
    asked = {"classes": body["classes"], "n_synthetic": 7, "seed": 5}
    reply = client.post("/augment", json=asked).json()
    assert reply == client.post("/augment", json=asked).json()
    assert reply["classes"] != client.post("/augment", json={**asked, "seed": 6}).json()["classes"]
    for options in ({"params": {"format": "npz"}}, {"headers": {"Accept": "application/x-npz"}}):
        arrays = np.load(io.BytesIO(client.post("/augment", json=asked, **options).content))
        assert np.array_equal(arrays["features"], np.concatenate([np.float32(c["features"]) for c in reply["classes"]]))
        assert (arrays["labels"].tolist(), arrays["seed"]) == ([RED] * 7 + [BLUE] * 7, 5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"queries": {"features": [1, 2]}}, "queries: the vectors have width 2"),
        ({"queries": {"features": [float("nan")] * 512}}, "queries: vector 0 holds NaN"),
        ({"queries": {"features": [1e39] * 512}}, "queries: vector 0 overflows"),
        ({"queries": {"features": [["SECRET"]]}}, "queries.features[0][0]: Input should be a valid number"),
        ({"queries": {"images": ["/etc/SECRET.jpg"]}}, "queries.images[0]: not base64"),
        ({"queries": {}}, "queries must hold from 1"),
        ({"classes": [{"label": "a", "images": [b64(b"SECRET")]}]}, "class 'a': image 0: not a readable photo"),
        ({"classes": [{"label": "a", "attributes": {"size": 1}}]}, "unknown attributes: 'size'"),
        ({"classes": [{"label": "a", "description": "SECRET"}]}, "not trained on descriptions"),
        ({"classes": [{"label": "a"}]}, "class 'a': there is no evidence"),
        ({"classes": [ONE, ONE]}, "'a' is given twice"),
        ({"classes": []}, "give classes, include_base, or"),
        ({"classifier": "x"}, "already fitted"),
        ({"topk": 3}, "topk: no such field"),
        ({"n_synthetic": limits.MAX_SYNTHETIC + 1}, "n_synthetic: Input should be less than or equal to 10000"),
        ({"n_synthetic": 10_000, "include_base": True}, "is over the limit"),
        ({"classes": [{"label": "a", "features": [[1]] * 1001}]}, "at most 1000 shots"),
        ({"queries": {"features": [[1]] * 20_001}}, "from 1 to 20000"),
    ],
)
def test_a_bad_request_gets_one_line_that_names_the_cause_and_echoes_nothing(client, change, message):
    response = client.post("/classify", content=json.dumps({"classes": [ONE], "queries": QUERY, **change}))
    assert response.status_code == 422
    assert message in response.json()["detail"]
    assert "SECRET" not in response.text
    assert "\n" not in response.json()["detail"]


def test_slips_in_a_form_or_url_are_explained(client, photo):
    files = [('6" bolt', photo(RED).read_bytes()), ("queries", photo(RED).read_bytes())]
    assert labels(client.post("/classify", files=files)) == ['6" bolt']
    assert "options go in the body" in client.post("/classify?top_k=1", files=files).text
    assert "put @ before its path" in client.post("/classify", files=files, data={"wren": "wren.jpg"}).text
    assert "queries: no such field" in client.put("/classifiers/any/classes/wren", files=files).text


def test_a_truncated_upload_is_named_and_the_next_request_works(client, body):
    whole = encoded(picture(size=(400, 300)), "JPEG")
    response = client.post("/augment", files=[("wren", ("half.jpg", whole[:2000]))])
    assert response.status_code == 422
    assert response.json()["detail"].startswith("class 'wren': 'half.jpg': the photo is cut short")
    assert client.post("/classify", content=whole).status_code == 422
    assert labels(client.post("/classify", json=body)) == [RED, BLUE]


@pytest.mark.parametrize("label", ["AC/DC", "007", "100% <b>café</b>?", "鳥", "=1+1"])
def test_a_stored_classifier_gains_and_loses_a_class_of_any_name(client, body, photo, label):
    assert client.put("/classifiers/life", json={"classes": body["classes"][:1]}).json()["labels"] == [RED]
    url, asked = f"/classifiers/life/classes/{quote(label)}", {"classifier": "life", "queries": body["queries"]}
    assert client.put(url, files=[("images", photo(BLUE, n).read_bytes()) for n in range(3)]).json()["labels"] == [
        RED,
        label,
    ]
    assert labels(client.post("/classify", json=asked)) == [RED, label]
    decomposed = f"/classifiers/life/classes/{quote(unicodedata.normalize('NFD', label))}"
    assert client.put(decomposed, json=QUERY).json()["classes"][1] == {
        "label": label,
        "shots": 1,
        "attributes": None,
        "description": None,
    }
    assert client.delete(decomposed).json()["labels"] == [RED]
    assert client.delete(url).status_code == 404
    assert "life" in [each["name"] for each in client.get("/classifiers").json()["classifiers"]]
    assert client.delete("/classifiers/life").status_code == 204
    assert client.get("/classifiers/life").status_code == client.post("/classify", json=asked).status_code == 404


def test_a_stored_classifiers_file_and_evidence_reproduce_it(client, body):
    client.put("/classifiers/kept", json={"classes": body["classes"]})
    served = client.post("/classify", json={"classifier": "kept", "queries": QUERY}).json()
    (loaded,) = Classifier.from_bytes(client.get("/classifiers/kept/file").content).classify(VECTOR)
    assert loaded["probability"] == pytest.approx(served["predictions"][0]["probability"], abs=1e-5)
    assert (
        client.post("/classify", json={**client.get("/classifiers/kept/classes").json(), "queries": QUERY}).json()
        == served
    )


def test_every_example_in_the_openapi_document_works(client):
    tried = 0
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            content = operation.get("requestBody", {"content": {"application/json": {"examples": {}}}})["content"]
            for example in content["application/json"]["examples"].values():
                shot = client.get("/classifiers/birds/examples").json()["examples"][0]["id"] if "{id}" in path else ""
                url = path.replace(":path", "").format(name="birds", label="wren", id=shot)
                response = client.request(method, url, json=example["value"])
                assert response.status_code == 200, response.text
                tried += 1
    assert tried == 22


def test_the_model_probes_metrics_and_log_describe_the_service(client, server):
    assert client.get("/model").json()["attribute_names"] == ["pattern", "colour", "shape"]
    assert [client.get(path).status_code for path in ("/healthz", "/readyz", "/docs", "/nothing")] == [
        200,
        200,
        200,
        404,
    ]
    client.get("/classifiers/private")
    metrics = client.get("/metrics").text
    assert 'hallucinate_request_seconds_count{method="GET",route="/classifiers/{name}",status="404"}' in metrics
    assert "private" not in metrics
    assert "GET /classifiers/private 404" in server.log.read_text()


def test_a_heap_is_taken_as_files_or_json_and_stays_with_a_stored_classifier(client, badges):
    photos = sorted(badges.glob("images/plain_red_*/*.png"))
    shots = [(path.parent.name, (path.name, path.read_bytes())) for path in photos[::12]]
    heap = [("unlabelled", (path.name, path.read_bytes())) for path in photos]
    assert client.put("/classifiers/heap", files=shots + heap).json()["unlabelled"] == len(photos)
    evidence, queries = client.get("/classifiers/heap/classes").json(), {"images": [b64(photos[1])]}
    stored, fresh = (
        client.post("/classify", json={**way, "queries": queries}) for way in ({"classifier": "heap"}, evidence)
    )
    assert stored.json()["predictions"][0]["top"] == fresh.json()["predictions"][0]["top"]
    assert client.delete(f"/classifiers/heap/classes/{shots[0][0]}").json()["unlabelled"] == len(photos)
    client.delete("/classifiers/heap")
