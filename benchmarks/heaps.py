"""Drawing shots and a heap of unlabelled photos from a data set, as the heap's benchmark and its constants need."""

from dataclasses import dataclass

import numpy as np

from data_cache.cache.contents import Cache
from data_cache.common.vectors import Array
from hallucinator import Evidence

KINDS = ("uneven", "one class", "strangers")
"""Class shares from Dirichlet(2); one class as 90% of the heap; and uneven shares with a third from other sets."""


@dataclass(frozen=True)
class Draw:
    """`queries` are the heap's own photos of the classes. With one large class, they are all but the shots."""

    shots: list[Array]
    heap: Array
    queries: Array
    truth: Array

    def evidence(self, sentences: list[str] | None = None) -> dict[str, Evidence]:
        """The classes are labelled by their numbers."""
        return {
            str(number): Evidence(features=rows, description=sentences and sentences[number])
            for number, rows in enumerate(self.shots)
        }

    def accuracy(self, guesses: Array) -> float:
        """The mean over classes, in percent."""
        return 100 * float(np.mean([(guesses[self.truth == c] == c).mean() for c in np.unique(self.truth)]))


def draw(cache: Cache, n_shot: int, kind: str, others: Array, seed: int) -> Draw:
    """The heap is as large as the set allows for its shares. `others` are the other sets' vectors."""
    random, labels = np.random.default_rng(seed), cache.index.labels
    rows = [random.permutation(np.flatnonzero(labels == number)) for number in range(labels.max() + 1)]
    spare = np.array([len(each) - n_shot for each in rows])
    if kind == "one class":
        large = seed % len(rows)
        small = random.choice(np.delete(np.arange(len(rows)), large), round(spare[large] / 9))
        counts = np.where(np.arange(len(rows)) == large, spare, np.bincount(small, minlength=len(rows)))
    else:
        shares = random.dirichlet([2] * len(rows))
        counts = (shares * (spare / shares).min()).round().astype(int).clip(1)
    heap = np.concatenate([each[n_shot : n_shot + count] for each, count in zip(rows, counts, strict=True)])
    scored = np.concatenate([each[n_shot:] for each in rows]) if kind == "one class" else heap
    strangers = random.permutation(others)[: len(heap) // 2 * (kind == "strangers")]
    shots = [cache.features[each[:n_shot]] for each in rows]
    return Draw(shots, np.concatenate([cache.features[heap], strangers]), cache.features[scored], labels[scored])


def others_than(name: str, caches: dict[str, Cache]) -> Array:
    """Some vectors of every other set."""
    return np.concatenate([cache.features[::5] for other, cache in caches.items() if other != name])
