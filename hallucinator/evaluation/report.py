"""The scores as one HTML page that needs no other file."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from hallucinator.evaluation.page import ACCENT, new_axes, plot_url, write_page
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
    write_page(
        path,
        "evaluation/report.html",
        scores=scores,
        headline=headline(scores),
        tables=tables(scores),
        colours=colours,
        curve=_curve(figures["curve"]),
        embedding=_embedding(figures["embedding"], colours),
    )


def _curve(points: list[dict[str, float]]) -> str:
    axes = new_axes()
    accuracy, interval = (np.array([point[key] for point in points]) for key in ("accuracy", "interval"))
    axes.plot(accuracy, marker="o", color=ACCENT)
    axes.fill_between(range(len(points)), accuracy - interval, accuracy + interval, color=ACCENT, alpha=0.12, lw=0)
    axes.set_xticks(range(len(points)), [str(point["n_synthetic"]) for point in points])
    axes.set(xlabel="synthetic features a class", ylabel="accuracy (%)")
    return plot_url(axes)


def _embedding(groups: list[dict[str, Any]], colours: dict[str, str]) -> str:
    """Class names go in the page's own legend, where they stay text in any script."""
    axes = new_axes()
    for group in groups:
        axes.scatter(*np.array(group["points"]).T, color=colours[group["label"]], **_STYLES[group["role"]])
    axes.set_axis_off()
    return plot_url(axes)
