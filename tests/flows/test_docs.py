"""The examples in the README and the manual, run as written."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from hallucinator import Evidence
from tests.helpers import ROOT, environment, write_csv


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert found
    return found


@pytest.fixture
def desk(badges, tmp_path):
    """A folder with the files that the examples name."""
    disc, square = badges / "images/plain_red_disc", badges / "images/dotted_blue_square"
    for name, source in {
        "disc-1.png": disc / "000.png",
        "disc-2.png": disc / "001.png",
        "query.png": disc / "002.png",
        "photo.jpg": disc / "003.png",
        "square.png": square / "000.png",
    }.items():
        shutil.copy(source, tmp_path / name)
    for name, source in {
        "model": badges / "model",
        "more-photos": square,
        "new-classes/disc": disc,
        "examples/square": square,
    }.items():
        shutil.copytree(source, tmp_path / name)
    for name, source in {"photos": "images", **{n: n for n in ("backbone", "attributes.csv", "split.csv")}}.items():
        (tmp_path / name).symlink_to(badges / source)
    write_csv(tmp_path / "new.csv", [["class", "pattern", "colour", "shape"], ["star", "plain", "blue", "star"]])
    return tmp_path


@pytest.mark.parametrize("page", ["docs/service.md", "docs/deploy.md", "docs/usage.md"])
def test_the_shell_examples_run(page, desk, server):
    for script in blocks(page, "sh"):
        command = ["bash", "-eo", "pipefail", "-c", script.replace("localhost:8000", server.url)]
        done = subprocess.run(command, cwd=desk, env=environment(), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", ["README.md", "docs/usage.md", "docs/training.md"])
def test_the_python_examples_run(page, desk):
    for script in blocks(page, "python"):
        assert "['disc']" in subprocess.check_output([sys.executable, "-c", script], cwd=desk, text=True)


def test_the_numpy_example_reproduces_a_classifiers_probabilities(model, world, tmp_path):
    classifier = model.fit({"new": Evidence(attributes=world.row(3))}, include_base=True)
    classifier.save(tmp_path / "file")
    exec(blocks("docs/formats.md", "python")[0], names := {})
    labels, probabilities = names["probabilities"](tmp_path / "file", world.sample(3, 9))
    assert labels == classifier.labels
    np.testing.assert_allclose(probabilities, classifier.predict_proba(world.sample(3, 9)), atol=1e-5)
