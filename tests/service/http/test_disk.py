"""The store's files: copies of them, and a disk that is full."""

import itertools
import re
import shutil
import signal
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import pytest

from hallucinator import Evidence
from service.http.store import Store
from tests.helpers import ROOT, environment, serving, wait_for


@pytest.fixture
def large(model):
    """A classifier of about 0.6 MB."""
    return model.fit({str(n): Evidence(features=np.random.default_rng(n).random((3000, 24))) for n in range(2)})


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "store").mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=5m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("cannot mount a small disk")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    with suppress(OSError), (folder / "other").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def names_in_a_copy(store, folder):
    folder.mkdir()
    shutil.copy(store / "classifiers.sqlite", folder)
    return list(Store(folder).summaries())


def test_after_a_clean_stop_the_database_file_holds_everything(model_folder, tmp_path):
    with serving(tmp_path, "--model", model_folder) as server:
        with closing(sqlite3.connect(tmp_path / "classifiers.sqlite")) as reader:
            reader.executescript("BEGIN; SELECT * FROM classifiers;")  # Keeps the write in the log for now.
            assert server.client.put("/classifiers/c", json={"include_base": True}).status_code == 200
        server.process.send_signal(signal.SIGTERM)
        server.process.wait(60)
    assert names_in_a_copy(tmp_path, tmp_path / "copy") == ["c"]
    assert not (tmp_path / "classifiers.sqlite-wal").exists()


def test_the_documented_backup_is_whole_while_writes_go_on(large, tmp_path):
    (command,) = re.findall(r"^\$ (python .*VACUUM INTO.*)$", (ROOT / "docs/deploy.md").read_text(), re.MULTILINE)
    store, written, done = Store(tmp_path / "classifiers"), [], threading.Event()

    def write():
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            store.put(str(number % 20), large)
            written.append(str(number % 20))

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        before = set(wait_for(lambda: written[2:] and written))
        copied = subprocess.run(command, shell=True, cwd=tmp_path, env=environment())
        done.set()
        writing.result()
    assert copied.returncode == 0
    (tmp_path / "restored").mkdir()
    (tmp_path / "backup.sqlite").rename(tmp_path / "restored/classifiers.sqlite")
    restored = Store(tmp_path / "restored")
    assert before <= restored.summaries().keys()
    assert {restored.file(name)[1] for name in restored.summaries()} == {large.to_bytes()}


def test_on_a_full_disk_the_service_starts_and_deleting_makes_room(small_disk, serve_here, large, tmp_path):
    store = Store(small_disk)
    with pytest.raises(sqlite3.OperationalError, match=r"full|No space"):  # noqa: PT012
        for number in range(20):
            store.put(str(number), large)
    names = list(store.summaries())
    store.close()
    assert names_in_a_copy(small_disk, tmp_path / "copy") == names
    fill(small_disk)
    body = {"classes": [{"label": "a", "features": large.evidence["0"].features[:1000].tolist()}]}
    with serve_here() as client:
        fill(small_disk)
        assert client.put("/classifiers/new", json=body).status_code == 503
        fill(small_disk)
        assert client.delete("/classifiers/0/classes/1").status_code == 200
        for name in names[:2]:
            fill(small_disk)
            assert client.delete(f"/classifiers/{name}").status_code == 204
        assert client.put("/classifiers/new", json=body).status_code == 200
        assert client.get(f"/classifiers/{names[-1]}/file").content == large.to_bytes()


def test_a_first_version_store_gives_space_back_too(large, tmp_path):
    store = Store(shutil.copytree(ROOT / "tests/fixtures/v1/store", tmp_path / "store"))
    size = (tmp_path / "store/classifiers.sqlite").stat().st_size
    store.put("large", large)
    store.delete("large")
    store.close()
    assert (tmp_path / "store/classifiers.sqlite").stat().st_size == size
    assert list(store.summaries()) == ["first"]
