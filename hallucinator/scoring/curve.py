"""Would more photos help? The accuracy when each class is taught a half, a quarter and so on of its photos."""

import numpy as np

from data_cache.common.vectors import Array
from hallucinator.core.metrics import percent
from hallucinator.scoring.answers import Answers
from hallucinator.scoring.folds import Folds
from hallucinator.scoring.results import Curve, Point

_MOST_HALVINGS = 7
_NEARLY_PERFECT = 98
_WORTHWHILE = 1.5  # Points of accuracy for twice the photos.
_FEW = 10  # Below this many photos a class, a flat curve is more often chance than a ceiling.


def learning_curve(folds: Folds, full: Answers) -> Curve:
    """`full` are the folds' answers with every photo taught. Each point is scored on the same photos."""
    rows, lessons, random = folds.rows, folds.lessons(), np.random.default_rng(folds.options.seed)
    ranks = [_ranks(folds, taught, random) for taught in lessons]
    counts, tested = [rows.distinct_counts(taught) for taught in lessons], np.unique(rows.owners[full.numbers])
    points = [Point(photos=round(float(np.mean(counts, 0)[tested].mean()), 1), accuracy=percent(full.hits.mean()))]
    for halvings in range(1, _MOST_HALVINGS + 1):
        kept = np.ceil(np.array(counts) / 2**halvings)
        if (photos := round(float(kept[:, tested].mean()), 1)) > 0.8 * points[0]["photos"]:
            break
        fewer = folds.answers([rank < most[rows.owners] for rank, most in zip(ranks, kept, strict=True)])
        points.insert(0, Point(photos=photos, accuracy=percent(fewer.hits.mean())))
    return Curve(points=points, verdict=verdict(points))


def verdict(points: list[Point]) -> str:
    """One sentence, from the last step of the curve."""
    last = points[-1]
    if last["accuracy"] >= _NEARLY_PERFECT:
        return f"More photos like these can add little, since {last['accuracy']:.0f}% are already right."
    if len(points) > 1:
        before = points[-2]
        gain = last["accuracy"] - before["accuracy"]
        step = (
            f"going from {before['photos']:.0f} to {last['photos']:.0f} a class took the accuracy"
            f" from {before['accuracy']:.1f}% to {last['accuracy']:.1f}%"
        )
        if gain >= _WORTHWHILE:
            return f"More photos should help: {step}."
        if last["photos"] >= _FEW:
            return f"More photos like these will probably help little: {step}."
    return "More photos usually help when there are so few, though these are too few to show it."


def _ranks(folds: Folds, taught: Array, random: np.random.Generator) -> Array:
    """Each taught row's place in a shuffle of its class, which near-duplicates share. Other rows have infinity."""
    rows, ranks = folds.rows, np.full(len(taught), np.inf)
    shuffled = random.permutation(rows.groups.max() + 1)[rows.groups]
    for number in range(len(rows.classes)):
        members = taught & (rows.owners == number)
        ranks[members] = np.unique(shuffled[members], return_inverse=True)[1]
    return ranks
