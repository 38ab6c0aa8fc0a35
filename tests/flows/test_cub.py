"""The headline accuracies, on fewer episodes."""

import json

import pytest

from tests.helpers import run


@pytest.fixture(scope="module")
def scores(real_data, tmp_path_factory):
    data, folder = real_data / "cub", tmp_path_factory.mktemp("cub")
    sheets = ["--attributes", data / "attributes.csv", "--split", data / "split.csv"]
    run("import", data / "features.npz", "-o", "cub.h5", *sheets, cwd=folder)
    run("train", "cub.h5", "-o", "model", cwd=folder)
    return json.loads(run("evaluate", "cub.h5", "--model", "model", "--json", cwd=folder).stdout)


def test_one_shot_makes_about_half_of_simpleshots_errors(scores):
    errors = {name: 100 - method["accuracy"] for name, method in scores["few_shot"][0]["methods"].items()}
    assert errors["hallucinator"] < 0.52 * errors["SimpleShot"]
    assert errors["hallucinator + attributes"] < 7.5


def test_zero_shot_is_well_above_eszsl_and_no_group_is_swamped(scores):
    ours, eszsl = (scores["zero_shot"]["attributes"][name] for name in ("hallucinator", "ESZSL"))
    assert ours["top1"] > eszsl["top1"] + 8
    assert ours["H"] > eszsl["H"] + 8
    assert all(group["together"] > group["alone"] / 2 for group in scores["mixed"]["attributes"].values())
