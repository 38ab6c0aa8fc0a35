import base64
import io

import numpy as np
import pytest


def classes(world, n=6):
    return [{"label": label, "features": world.sample(number, n).tolist()} for number, label in enumerate("abc")]


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return ("vectors.npy", buffer.getvalue())


def test_photos_are_joined_listed_moved_and_removed(client, badges):
    def photo(name, number):
        return (f"{name} {number}.png", (badges / f"images/{name}/{number:03}.png").read_bytes())

    def shots(reply):
        return {each["label"]: each["shots"] for each in reply.raise_for_status().json()["classes"]}

    url, disc, square = "/classifiers/loop", "plain_red_disc", "dotted_blue_square"
    client.put(url, files=[("disc", photo(disc, 0)), ("square", photo(square, 0))])
    assert shots(client.post(f"{url}/classes/disc", files={"images": photo(square, 1)})) == {"disc": 2, "square": 1}
    listed = client.get(f"{url}/examples")
    _, wrong, only = listed.json()["examples"]
    assert (wrong["label"], wrong["name"]) == ("disc", f"{square} 1.png")
    assert base64.b64decode(wrong["thumbnail"].removeprefix("data:image/jpeg;base64,")).startswith(b"\xff\xd8")

    seen = {"If-Match": listed.headers["etag"]}
    moved = client.patch(f"{url}/examples/{wrong['id']}", json={"label": "square"}, headers=seen)
    assert shots(moved) == {"disc": 1, "square": 2}
    assert client.delete(f"{url}/examples/{only['id']}", headers=seen).status_code == 412
    assert shots(client.delete(f"{url}/examples/{only['id']}")) == {"disc": 1, "square": 1}
    assert client.delete(f"{url}/examples/{only['id']}").status_code == 404

    before = client.get(f"{url}/examples").json()
    client.put(url, json=client.get(f"{url}/classes").json()).raise_for_status()
    assert client.get(f"{url}/examples").json() == before
    client.patch(url, json={"thumbnails": False}).raise_for_status()
    assert b"JFIF" not in client.get(f"{url}/file").content


def test_score_takes_classes_a_classifier_or_both(local, world):
    given = classes(world)
    given[0]["features"].append((3 * world.means[1] - 2 * world.means[0]).tolist())
    alone = local.post("/score", json={"classes": given}).json()
    assert (alone["method"], alone["photos"], alone["confusion"]["labels"]) == ("cross-validation", 19, ["a", "b", "c"])
    assert alone["mistakes"][0]["path"] == "a/6"
    local.put("/classifiers/s", json={"classes": given})
    own = local.post("/score", json={"classifier": "s", "curve": True}).json()
    assert own["accuracy"] == alone["accuracy"]
    assert own["mistakes"][0]["id"] == local.get("/classifiers/s/examples").json()["examples"][6]["id"]
    assert own["curve"]["verdict"]
    fresh = np.concatenate([world.sample(number, 10) for number in range(3)])
    answers = local.post("/classify", json={"classifier": "s", "queries": {"features": fresh.tolist()}}).json()
    right = [
        each["label"] == label for each, label in zip(answers["predictions"], np.repeat(list("abc"), 10), strict=True)
    ]
    both = local.post("/score", json={"classifier": "s", "classes": classes(world, 10)}).json()
    assert both["accuracy"] == pytest.approx(100 * np.mean(right), abs=0.01)
    assert local.post("/score", json={"classes": classes(world, 1)}).status_code == 422


def test_vectors_may_be_npy_files_and_the_reply_names_what_to_label(local, world):
    queries = world.sample(0, 30)
    request = {"classes": classes(world), "queries": {"features": queries.tolist()}, "to_label": 4}
    expected = local.post("/classify", json=request | {"frequencies": {"b": 0.9}}).json()
    files = [(label, npy(world.sample(number, 6))) for number, label in enumerate("abc")]
    form = {"to_label": "4", "frequencies": '{"b": 0.9}'}
    assert local.post("/classify", files=[*files, ("queries", npy(queries))], data=form).json() == expected
    assert len(set(expected["to_label"])) == 4
    whole = npy(queries)[1]
    for bad in (whole[:-9], whole.replace(b"(30, 24)", b"(9**99,)"), npy(np.array([{}]))[1], npy(np.ones((99, 0)))[1]):
        reply = local.post("/classify", files=[*files, ("queries", ("q.npy", bad))])
        assert (reply.status_code, reply.json()["detail"][:7]) == (422, "'q.npy'")


def test_renaming_replaces_nothing_and_options_can_be_changed(local, world):
    for name in ("one", "two"):
        local.put(f"/classifiers/{name}", json={"classes": classes(world)})
    assert local.patch("/classifiers/one", json={"name": "two"}).status_code == 412
    assert local.patch("/classifiers/one", json={"name": "a/b"}).status_code == 422
    assert local.patch("/classifiers/one", json={"name": "three"}).json()["name"] == "three"
    assert [each["name"] for each in local.get("/classifiers").json()["classifiers"]] == ["three", "two"]
    assert local.patch("/classifiers/two", json={"frequencies": {"a": 0.9}}).json()["frequencies"] == {"a": 0.9}
    assert local.patch("/classifiers/two", json={}).status_code == 422
