"""Two writers do not overwrite each other, and one name never stands for another."""

import sqlite3
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import pytest

from hallucinator import Evidence
from service.http.conditions import Condition, ConditionError, etag
from service.http.store import Store

SHOT = {"features": list(range(1, 25))}
TWO = {"classes": [{"label": "a", **SHOT}, {"label": "b", "features": list(range(24, 0, -1))}]}
WRITES = [("PUT", "", TWO), ("PUT", "/classes/c", SHOT), ("DELETE", "/classes/a", None), ("DELETE", "", None)]


def test_every_write_needs_the_current_etag_if_it_gives_one(local):
    stale = local.put("/classifiers/c", json=TWO).headers["ETag"]
    current = local.put("/classifiers/c", json=TWO).headers["ETag"]
    for method, end, body in WRITES:
        url = f"/classifiers/c{end}"
        for headers in ({"If-Match": stale}, {"If-Match": f"W/{current}"}, {"If-None-Match": current}):
            assert local.request(method, url, json=body, headers=headers).status_code == 412
        assert {local.get(f"/classifiers/c{part}").headers["ETag"] for part in ("", "/classes", "/file")} == {current}
        written = local.request(method, url, json=body, headers={"If-Match": f"{stale}, {current}"})
        assert written.is_success
        stale, current = current, written.headers.get("ETag")
    for tag in (stale, "*"):
        assert local.put("/classifiers/c", json=TWO, headers={"If-Match": tag}).status_code == 412


def test_if_none_match_creates_and_never_replaces_or_deletes(local):
    new = {"If-None-Match": "*"}
    for method, end, body in WRITES:
        statuses = [local.request(method, f"/classifiers/c{end}", json=body, headers=new).status_code for _ in range(2)]
        assert statuses == [200 if method == "PUT" else 412, 412]


def test_of_many_writers_with_one_condition_on_two_servers_exactly_one_wins(serve_here):
    with serve_here() as one, serve_here() as other, ThreadPoolExecutor(8) as pool:

        def race(end, body, headers):
            replies = pool.map(lambda c: c.put(f"/classifiers/c{end}", json=body, headers=headers), [one, other] * 4)
            assert sorted(reply.status_code for reply in replies) == [200] + [412] * 7

        race("", TWO, {"If-None-Match": "*"})
        for end, body in (("", TWO), ("/classes/c", SHOT)):
            race(end, body, {"If-Match": one.get("/classifiers/c").headers["ETag"]})


def test_a_write_that_is_overtaken_after_its_check_is_refused(model, tmp_path):
    one, other, classifier = Store(tmp_path), Store(tmp_path), model.fit({"a": Evidence(**SHOT)})
    condition, rival = Condition(frozenset([etag(one.put("c", classifier)["revision"])])), {}

    def overtaken(old):
        rival.update(other.put("c", classifier))
        return old

    with pytest.raises(ConditionError):
        one.change("c", overtaken, condition)
    assert one.summary("c") == rival


def test_a_name_that_no_url_can_address_or_that_would_be_read_as_another_is_refused(local):
    before = local.put("/classifiers/c", json=TWO).json()
    for name in ("%2E", "%2E%2E", "a%00", "a%7F", "a%C2%85", "a%2Fb", "caf%E9", "x" * 129):
        assert local.put(f"/classifiers/{name}", json=TWO).status_code == 422, name
    for path in ("c%2Fclasses%2Fa", "c/classes/a%0A"):
        assert local.delete(f"/classifiers/{path}").status_code == 422
    assert local.post("/classify", json={"classifier": "..", "queries": SHOT}).status_code == 422
    assert local.get("/classifiers").json() == {"classifiers": [before]}


def test_a_name_that_is_stored_though_no_longer_allowed_can_be_deleted(local, tmp_path):
    local.put("/classifiers/c", json=TWO)
    with closing(sqlite3.connect(tmp_path / "store/classifiers.sqlite")) as database, database:
        database.execute("UPDATE classifiers SET name = '..'")
    assert local.delete("/classifiers/%2E%2E").status_code == 204


def test_a_name_is_one_classifier_in_either_spelling(local):
    composed = "é" * 128
    decomposed = unicodedata.normalize("NFD", composed)
    assert local.put(f"/classifiers/{quote(decomposed)}", json=TWO).json()["name"] == composed
    for name in (composed, decomposed):
        assert local.put(f"/classifiers/{quote(name)}", json=TWO, headers={"If-None-Match": "*"}).status_code == 412
        assert local.post("/classify", json={"classifier": name, "queries": SHOT}).status_code == 200
