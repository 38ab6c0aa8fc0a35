"""The guide's commands, run as written, with a user's steps in between."""

import csv
import json
import shlex
import shutil

from hallucinator import Classifier, Model, score
from tests.flows.test_docs import blocks
from tests.helpers import run

CLASSES = {"disc": "plain_red_disc", "square": "dotted_blue_square", "blue disc": "plain_blue_disc"}


def test_an_unsorted_folder_becomes_a_sorted_one(badges, tmp_path):
    def copy(source, target):
        (tmp_path / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, tmp_path / target)

    def step():
        program, *arguments = shlex.split(next(scripts))
        assert program == "hallucinate"
        return run(*arguments, "--model", badges / "model", cwd=tmp_path).stdout  # A small backbone, for speed.

    for label, name in CLASSES.items():
        for number, photo in enumerate(sorted((badges / "images" / name).iterdir())):
            folder = f"examples/{label}/" if number < 2 else f"checked/{label}/" if number < 4 else f"heap/{label}-"
            copy(photo, folder + photo.name)
    (tmp_path / "heap/broken.jpg").write_text("not a photo")
    scripts = iter(blocks("docs/guide.md", "sh"))

    assert len(step().splitlines()) == 24
    picks = [line.partition(": ")[0] for line in step().splitlines()]
    for path in picks:
        copy(tmp_path / path, path.replace("heap", "examples").replace("-", "/new-"))
    step()
    assert len(set(picks)) + 6 == len(Classifier.load(tmp_path / "sorter").examples()) == 12
    assert "of 12 photos (95% interval" in step()
    assert "<html" in (tmp_path / "report.html").read_text()
    assert "of 6 photos" in step()
    listed = step().splitlines()
    assert listed[0].endswith("  blue disc  000.png")
    step()
    assert next(scripts, None) is None
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    folders = {
        row["path"].removeprefix("heap/"): "unknown" if row["unknown"] == "true" else row["label"] for row in rows
    }
    assert {path.name: path.parent.name for path in tmp_path.glob("sorted/*/*")} == folders
    assert sum(row["path"].startswith(f"heap/{row['label']}-") for row in rows) >= 20

    first, second = (line.split()[0] for line in listed[:2])
    changes = ["--move", f"{first}=a=b", "--forget", second, "--model", badges / "model", "--json"]
    now = {
        each["id"]: each["label"]
        for each in json.loads(run("examples", tmp_path / "sorter", *changes).stdout)["examples"]
    }
    assert (now[first], second in now) == ("a=b", False)


def test_a_folder_with_a_test_part_is_taught_by_the_rest(badges, tmp_path):
    for name in CLASSES.values():
        for part, pattern in (("train", "00*"), ("test", "01*")):
            (folder := tmp_path / part / name).mkdir(parents=True)
            for photo in (badges / "images" / name).glob(pattern):
                shutil.copy(photo, folder)
    model = Model.load(badges / "model")
    scores = score(tmp_path, model=model)
    assert (scores["method"], scores["photos"]) == ("classifier", 6)
    assert scores["accuracy"] == score(tmp_path / "test", model=model, examples=tmp_path / "train")["accuracy"]
