"""The main job on real photos, from a built wheel, through a real uvicorn process."""

import csv
import subprocess
import sys

import numpy as np
import pytest

from data_cache.cache.hdf5 import read_cache
from data_cache.sheets.reading import read_attributes, read_split
from tests.helpers import ROOT, b64, environment, run, serving, write_csv


@pytest.fixture(scope="module")
def birds(real_data):
    return real_data / "birds"


@pytest.fixture(scope="module")
def photos(birds):
    names = [name for name, part in read_split(birds / "split.csv", []).items() if part == "test"]
    return {name: sorted((birds / "images" / name).iterdir()) for name in names}


@pytest.fixture(scope="module")
def built(birds, tmp_path_factory):
    """A folder with the wheel installed in it and a model built by that, and the environment that runs it."""
    folder = tmp_path_factory.mktemp("birds")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, ROOT], check=True)
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", folder / "site"]
    subprocess.run([*install, *folder.glob("*.whl")], check=True)
    with (birds / "split.csv").open() as file:
        sentences = [[name, f"a bird, the {name.replace('_', ' ')}"] for name, _ in list(csv.reader(file))[1:]]
    write_csv(folder / "sentences.csv", [["class", "description"], *sentences])
    options = {"cwd": folder, "env": environment(PYTHONPATH=folder / "site")}
    sheets = [
        "--attributes",
        birds / "attributes.csv",
        "--split",
        birds / "split.csv",
        "--descriptions",
        "sentences.csv",
    ]
    printed = run(
        "build", birds / "images", "-o", "model", "--backbone", "fast", "--steps", 20, *sheets, **options
    ).stdout
    assert "SimpleShot" in printed
    assert printed.splitlines()[-1].startswith("Training ")
    return folder, options


@pytest.fixture(scope="module")
def client(built):
    folder, options = built
    with serving(folder / "store", "--model", "model", **options) as server:
        yield server.client


def accuracy(client, classes, photos):
    queries = [(each["label"], path) for each in classes for path in photos[each["label"]][5:]]
    reply = client.post(
        "/classify", json={"classes": classes, "queries": {"images": [b64(path) for _, path in queries]}}
    )
    return np.mean(
        [found["label"] == name for found, (name, _) in zip(reply.json()["predictions"], queries, strict=True)]
    )


def five_shots(photos):
    return [{"label": name, "images": list(map(b64, paths[:5]))} for name, paths in photos.items()]


def test_ten_new_birds_from_five_photos_each(client, photos):
    assert accuracy(client, five_shots(photos), photos) >= 0.75


def test_ten_new_birds_from_attributes_alone(client, photos, birds):
    rows = read_attributes(birds / "attributes.csv")
    assert accuracy(client, [{"label": name, "attributes": rows[name]} for name in photos], photos) >= 0.5


def test_ten_new_birds_from_a_sentence_each(client, photos):
    classes = [{"label": name, "description": f"a bird, the {name.replace('_', ' ')}"} for name in photos]
    assert accuracy(client, classes, photos) >= 0.2
    assert "all-MiniLM-L6-v2@" in client.get("/model").json()["fingerprint"]


def test_the_service_embeds_as_the_job_did_and_augments_from_photos(client, built, birds):
    cache = read_cache(built[0] / "model.h5")
    image = b64(birds / "images" / cache.index.files.paths[7])
    np.testing.assert_allclose(
        client.post("/embed", json={"images": [image]}).json()["features"][0], cache.features[7], atol=1e-4
    )
    reply = client.post("/augment", json={"classes": [{"label": "x", "images": [image]}]}).json()
    assert np.shape(reply["classes"][0]["features"]) == (300, 1536)
    assert client.get("/static/page.js").status_code == 200


def test_the_backbone_alone_serves_at_once(photos, tmp_path):
    with serving(tmp_path, "--backbone", "fast") as server:
        assert accuracy(server.client, five_shots(photos), photos) >= 0.7
        assert server.client.post("/augment", json={"classes": five_shots(photos)[:1]}).status_code == 200
