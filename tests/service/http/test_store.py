import itertools
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

from hallucinator import Classifier, Evidence
from service.http.store import Store
from tests.helpers import serving, trained


def write_forever(folder, data, round_, acknowledge):
    store, classifier = Store(folder), Classifier.from_bytes(data)
    for number in itertools.count():
        store.put(f"{round_}-{number}", classifier)
        acknowledge.send(f"{round_}-{number}")


def test_twenty_kills_in_the_middle_of_writes_lose_nothing_acknowledged(model, tmp_path):
    data, acknowledged = model.fit({}, include_base=True).to_bytes(), []
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    for round_ in range(20):
        receiver, sender = context.Pipe(duplex=False)
        (writer := context.Process(target=write_forever, args=(tmp_path, data, round_, sender))).start()
        assert receiver.poll(60)
        time.sleep(0.001 * round_)
        writer.kill()
        writer.join()
        while receiver.poll():
            acknowledged.append(receiver.recv())
    store = Store(tmp_path)
    assert len(acknowledged) >= 20
    assert set(acknowledged) <= store.summaries().keys()
    assert {store.file(name)[1] for name in store.summaries()} == {data}


def test_a_change_that_was_overtaken_is_applied_again(model, world, tmp_path):
    one, other = Store(tmp_path), Store(tmp_path)
    shot = Evidence(features=world.sample(0, 1))
    one.put("c", model.fit({"first": shot}))

    def overtaken(old):
        if "quick" not in old.labels:
            other.change("c", lambda current: model.update(current, add={"quick": shot}))
        return model.update(old, add={"slow": shot})

    one.change("c", overtaken)
    assert other.get("c").labels == ["first", "quick", "slow"]


def test_two_servers_share_a_store_across_retraining_and_a_third_refuses_it(
    model_folder, cache, world, badges, tmp_path
):
    trained(cache, fit_on="train", seed=1).save(tmp_path / "retrained")
    classes = [{"label": str(n), "features": world.sample(n, 1).tolist()} for n in world.test]
    asked = {"classifier": "c", "queries": {"features": world.sample(0, 3).tolist()}}
    with serving(tmp_path, "--model", model_folder) as old, serving(tmp_path, "--model", tmp_path / "retrained") as new:
        old.client.put("/classifiers/c", json={"classes": classes[:2]})
        before = old.client.post("/classify", json=asked).json()
        assert new.client.post("/classify", json=asked).json() == before
        new.client.put("/classifiers/c/classes/" + classes[0]["label"], json=classes[0])
        refitted = new.client.post("/classify", json={"classes": classes[:2], "queries": asked["queries"]}).json()
        assert old.client.post("/classify", json=asked).json() == refitted != before

        def add(server, given):
            return server.client.put("/classifiers/c/classes/" + given["label"], json=given).status_code

        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(add, itertools.cycle([old, new]), classes[2:])) == {200}
    with serving(tmp_path, "--model", badges / "model") as stranger:
        summary = stranger.client.get("/classifiers/c").json()
        assert (summary["usable"], sorted(summary["labels"])) == (False, sorted(each["label"] for each in classes))
        for refused in (
            stranger.client.post("/classify", json=asked),
            stranger.client.delete("/classifiers/c/classes/3"),
        ):
            assert refused.status_code == 409
            assert "another backbone than the model: world against resnet18.own" in refused.json()["detail"]
