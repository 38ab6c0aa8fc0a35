"""The scores as one HTML page that needs no other file."""

import base64
import io
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from data_cache.common.atomic import check_replaceable, write_bytes
from hallucinator.evaluation.tables import headline, tables

_STYLES: dict[str, dict[str, Any]] = {
    "real": {"marker": "o", "s": 22, "alpha": 0.85, "linewidths": 0},
    "hallucinated": {"marker": "x", "s": 20, "alpha": 0.6, "linewidths": 1},
    "shot": {"marker": "*", "s": 240, "edgecolors": "black", "linewidths": 0.8, "zorder": 3},
}


def write_report(path: Path, scores: dict[str, Any]) -> None:
    """`scores` must have been taken with `figures`."""
    figures = scores["figures"]
    labels = dict.fromkeys(group["label"] for group in figures["embedding"])
    colours = {label: to_hex(colormaps["tab10"](number)) for number, label in enumerate(labels)}
    template = jinja2.Template(files(__package__).joinpath("report.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        scores=scores,
        headline=headline(scores),
        tables=tables(scores),
        colours=colours,
        curve=_curve(figures["curve"]),
        embedding=_embedding(figures["embedding"], colours),
    )
    check_replaceable(path, "report", "<title>feature-hallucinator")
    write_bytes(path, page.encode())


def _curve(points: list[dict[str, float]]) -> str:
    axes = _axes()
    accuracy, interval = (np.array([point[key] for point in points]) for key in ("accuracy", "interval"))
    axes.plot(accuracy, marker="o", color="#4f46e5")
    axes.fill_between(range(len(points)), accuracy - interval, accuracy + interval, color="#4f46e5", alpha=0.12, lw=0)
    axes.set_xticks(range(len(points)), [str(point["n_synthetic"]) for point in points])
    axes.set(xlabel="synthetic features a class", ylabel="accuracy (%)")
    axes.spines[["top", "right"]].set_visible(False)
    return _data_url(axes)


def _embedding(groups: list[dict[str, Any]], colours: dict[str, str]) -> str:
    """Class names go in the page's own legend, where they stay text in any script."""
    axes = _axes()
    for group in groups:
        axes.scatter(*np.array(group["points"]).T, color=colours[group["label"]], **_STYLES[group["role"]])
    axes.set_axis_off()
    return _data_url(axes)


def _axes() -> Axes:
    return Figure(figsize=(5.2, 3.8), layout="constrained").subplots()


def _data_url(axes: Axes) -> str:
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
