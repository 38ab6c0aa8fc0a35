"""Seeded division of classes into train, val and test, and of rows into fitted and held out."""

import numpy as np

from data_cache.common.vectors import Array

HELD_OUT_SHARE = 0.2
_ROWS_FOR_EPISODES = 8  # Five shots and a query, after the held-out share is gone.


def draw_split(counts: Array, seed: int) -> list[str]:
    """A fifth of the classes for `val` and a fifth for `test`, from those with enough rows to be scored.

    With fewer than six classes there are no test classes: training and validation need two each.
    """
    share = max(2, round(len(counts) / 5))
    n_val = share if len(counts) >= 4 else 0
    n_test = share if len(counts) >= 6 else 0
    split = np.full(len(counts), "train")
    order = _scorable_first(counts, seed)
    split[order[:n_val]] = "val"
    split[order[n_val : n_val + n_test]] = "test"
    return split.tolist()


def with_validation(split: list[str], counts: Array, seed: int) -> list[str]:
    """`split`, with a quarter of its training classes moved to `val` if it names none."""
    result = np.array(split, dtype="<U5")
    train = np.flatnonzero(result == "train")
    if "val" not in split and len(train) >= 4:
        result[train[_scorable_first(counts[train], seed)[: max(2, len(train) // 4)]]] = "val"
    return result.tolist()


def shuffled_ranks(labels: Array, seed: int) -> Array:
    """Each row's place, from zero, in a seeded shuffle of its own class."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    ranks = np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def draw_holdout(labels: Array, seed: int) -> Array:
    """Mark a fifth of each class's rows. A class of under four rows keeps them all."""
    counts = np.bincount(labels)
    quota = np.where(counts >= 4, np.maximum(1, (counts * HELD_OUT_SHARE).astype(int)), 0)
    return shuffled_ranks(labels, seed) < quota[labels]


def _scorable_first(counts: Array, seed: int) -> Array:
    order = np.random.default_rng(seed).permutation(len(counts))
    return order[np.argsort(-np.minimum(counts[order], _ROWS_FOR_EPISODES), kind="stable")]
