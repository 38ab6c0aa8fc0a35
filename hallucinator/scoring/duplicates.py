"""Finding near-duplicates: copies of a photo, resized or recompressed versions of it, and frames of one burst."""

from collections.abc import Iterator

import numpy as np

from data_cache.common.cancelling import stop_if_cancelled
from data_cache.common.vectors import Array

SAME = 1e-5
"""Two vectors of one photo lie within this cosine distance, whatever the rounding."""

_NEAR = (
    0.2  # Of the usual distance within a class. Separate photos are seldom closer, and altered copies seldom further.
)
_LEAST_SPREAD = 0.5  # Of the mean over classes. A class that is all one burst says nothing of its usual distance.
_ONE_BURST = 0.05  # Of the distance between classes.
_BLOCK_ROWS = 512
_SKETCH_WIDTH, _SKETCH_FROM = 256, 4_000_000  # With more pairs than this, shorter vectors rule most of them out.
_SKETCH_SLACK = 1.4  # Over four standard deviations of a sketch's error.


def reach_of(features: Array, owners: Array) -> Array:
    """For each row, the cosine distance within which another is its near-duplicate. `owners` are the rows' classes."""
    within, usual, _ = _distances(features, owners)
    return np.maximum(_NEAR * np.maximum(within, _LEAST_SPREAD * usual), SAME).astype(np.float32)[owners]


def all_alike(features: Array, owners: Array) -> bool:
    """Whether every class is as tight as one burst, which leaves no usual distance to tell bursts by."""
    _, within, between = _distances(features, owners)
    return within < _ONE_BURST * between


def groups_of(features: Array, reach: Array) -> Array:
    """A number for each row, from 0 up. Near-duplicates share one, as do the two ends of a chain of them."""
    groups = np.arange(len(features))
    for row, near, distances in _neighbours(features, reach, features, earlier_only=True):
        linked = groups[near[distances <= reach[near]]]
        if len(linked):
            groups[: row + 1][np.isin(groups[: row + 1], [*np.unique(linked), row])] = linked.min()
    return np.unique(groups, return_inverse=True)[1]


def near_copies(features: Array, reach: Array, others: Array) -> dict[int, Array]:
    """The numbers of the `others` that lie within reach, for each row that has any."""
    return {row: near for row, near, _ in _neighbours(features, reach, others) if len(near)}


def _neighbours(
    features: Array, reach: Array, others: Array, *, earlier_only: bool = False
) -> Iterator[tuple[int, Array, Array]]:
    """Rows that may have `others` within reach, with those others and their distances. It works a block at a time."""
    points = _unit(features)
    targets = points if others is features else _unit(others)
    rough, rough_targets, slack = points, targets, 1.0
    if len(points) * len(targets) > _SKETCH_FROM and points.shape[1] > 2 * _SKETCH_WIDTH:
        mixing = np.random.default_rng(0).standard_normal((points.shape[1], _SKETCH_WIDTH), np.float32)
        mixing /= _SKETCH_WIDTH**0.5
        rough, rough_targets, slack = points @ mixing, targets @ mixing, _SKETCH_SLACK
    halves, target_halves = np.vecdot(rough, rough) / 2, np.vecdot(rough_targets, rough_targets) / 2
    for start in range(0, len(points), _BLOCK_ROWS):
        stop_if_cancelled()
        block, seen = slice(start, start + _BLOCK_ROWS), slice(start + _BLOCK_ROWS if earlier_only else None)
        close = target_halves[seen] - rough[block] @ rough_targets[seen].T <= (slack * reach - halves)[block, None]
        if earlier_only:
            close = np.tril(close, start - 1)
        for place in np.flatnonzero(close.any(1)).tolist():
            row, near = start + place, np.flatnonzero(close[place])
            distances = 1 - targets[near] @ points[row]
            yield row, near[distances <= reach[row]], distances[distances <= reach[row]]


def _distances(features: Array, owners: Array) -> tuple[Array, float, float]:
    """The mean cosine distance between two rows of each class, its mean over classes, and that between classes."""
    points, counts = _unit(features), np.bincount(owners)
    sums = np.stack([points[owners == number].sum(0, dtype=np.float64) for number in range(len(counts))])
    within = ((counts**2 - np.vecdot(sums, sums)) / np.maximum(counts * (counts - 1), 1)).clip(0)
    means = sums[counts > 0] / counts[counts > 0, None]
    pairs = len(means) * (len(means) - 1)
    between = 1 - (np.square(means.sum(0)).sum() - np.square(means).sum()) / pairs if pairs else 0.0
    return within, float(within[counts > 1].mean()) if counts.max() > 1 else 0.0, float(between)


def _unit(features: Array) -> Array:
    return features / np.sqrt(np.vecdot(features, features))[:, None]
