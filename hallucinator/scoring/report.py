"""The result of `score` as one HTML page that needs no other file."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from data_cache.common.data_urls import data_url
from hallucinator.evaluation.page import ACCENT, new_axes, plot_url, write_page
from hallucinator.scoring.results import Confusion, Point, Scores

_MOST_PHOTOS = 36
_MOST_CLASSES = 20


def write_report(path: Path, scores: Scores, thumbnails: Callable[[list[str]], Mapping[str, bytes]]) -> None:
    """`thumbnails` gives a small JPEG for those of the paths that it can."""
    mistakes, suspects = scores["mistakes"][:_MOST_PHOTOS], scores["suspect_labels"][:_MOST_PHOTOS]
    paths = list(dict.fromkeys(each["path"] for each in mistakes + suspects if each["path"] is not None))
    write_page(
        path,
        "scoring/report.html",
        scores=scores,
        mistakes=mistakes,
        suspects=suspects,
        photos={name: data_url("image/jpeg", jpeg) for name, jpeg in (thumbnails(paths) if paths else {}).items()},
        matrix=_matrix(scores["confusion"]),
        curve=_curve(scores["curve"]["points"]) if "curve" in scores else None,
    )


def _matrix(confusion: Confusion) -> list[dict[str, Any]]:
    """The rows to show: of many classes, those with the most mistakes either way."""
    counts = np.array(confusion["counts"])
    mistakes = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES])
    return [
        {"label": confusion["labels"][row], "counts": counts[row, shown].tolist(), "photos": int(counts[row].sum())}
        for row in shown
    ]


def _curve(points: list[Point]) -> str:
    axes, photos = new_axes(), [point["photos"] for point in points]
    axes.semilogx(photos, [point["accuracy"] for point in points], marker="o", color=ACCENT, clip_on=False)
    axes.set_xticks(photos, [f"{each:g}" if each < 10 else f"{each:.0f}" for each in photos])
    axes.minorticks_off()
    axes.set(xlabel="photos taught a class", ylabel="accuracy (%)", ylim=(max(0, axes.get_ylim()[0] - 5), 100))
    return plot_url(axes)
