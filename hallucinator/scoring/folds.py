"""Cross-validation: each photo is answered by a classifier that was taught neither it nor its near-duplicates."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from data_cache.common.cancelling import stop_if_cancelled
from data_cache.common.vectors import Array
from hallucinator.classifier import FitOptions
from hallucinator.model import Model
from hallucinator.scoring.answers import Answers, wilson
from hallucinator.scoring.duplicates import near_copies
from hallucinator.scoring.rows import Rows

NEVER = -1
"""The fold of a photo that is always taught, since its class cannot do without it."""

_FOLDS_UP_TO = {500: 10, 4000: 5}  # By photos. With more, a fit costs more and misses a fold's photos less.
_FEWEST_FOLDS = 3
_VARIANCE_FACTOR = 1.6  # Each photo also teaches the other folds, so their errors are not independent.
_LEARNING_POWER = 0.6  # Errors fall with about this power of the number of photos taught.


@dataclass(frozen=True)
class Folds:
    """`fold` has each row's fold, and `usable` masks the rows that take part at all."""

    model: Model
    rows: Rows
    options: FitOptions
    usable: Array
    fold: Array

    @classmethod
    def of(cls, model: Model, rows: Rows, options: FitOptions, usable: Array, n_unlabelled: int = 0) -> Self | None:
        """None unless two classes each have a photo to hold out and another to teach."""
        size = usable.sum() + n_unlabelled
        most = next((n for limit, n in _FOLDS_UP_TO.items() if size <= limit), _FEWEST_FOLDS)
        fold = _deal(rows, usable, min(most, int(rows.distinct_counts(usable).max())), options.seed)
        return cls(model, rows, options, usable, fold) if len(np.unique(rows.owners[fold != NEVER])) > 1 else None

    @property
    def held_out(self) -> list[Array]:
        """A mask of the rows for each fold."""
        return [self.fold == number for number in np.unique(self.fold[self.fold != NEVER])]

    def lessons(self) -> list[Array]:
        """For each fold, a mask of the rows that it may be taught."""
        return [self.usable & ~held for held in self.held_out]

    def answers(self, lessons: list[Array] | None = None, heap: Array | None = None) -> Answers:
        """Fit on each fold's lesson, with the heap less anything like the fold's own photos, and answer those."""
        rows, model, parts = self.rows, self.model, []
        heap = rows.features[:0] if heap is None else heap
        copies = near_copies(rows.features, rows.reach, heap) if len(heap) else {}
        for held, taught in zip(self.held_out, lessons or self.lessons(), strict=True):
            stop_if_cancelled()
            unseen = np.delete(heap, [each for row, near in copies.items() if held[row] for each in near], 0)
            classifier = model.builder.classifier(
                rows.evidence(taught), unseen, self.options, model.encoders.source.fingerprint, model.origin
            )
            parts.append(classifier.logits(rows.features[held]) / classifier.temperature)
        numbers = np.concatenate([np.flatnonzero(held) for held in self.held_out])
        order, columns = np.argsort(numbers), {label: column for column, label in enumerate(classifier.labels)}
        truth = np.array([columns.get(label, -1) for label in rows.labels])[rows.owners[numbers[order]]]
        return Answers(rows, numbers[order], classifier.labels, np.concatenate(parts)[order], truth)

    def interval(self, answers: Answers) -> list[float]:
        """95%, for a classifier that is taught every photo. No fold was, so the top allows for what that adds."""
        accuracy, n = float(answers.hits.mean()), answers.independent / _VARIANCE_FACTOR
        counts = self.rows.distinct_counts(self.usable)[self.rows.owners[answers.numbers]]
        taught = 1 - np.mean(1 / np.minimum(counts, len(self.held_out)))
        return [wilson(accuracy, n)[0], wilson(1 - (1 - accuracy) * taught**_LEARNING_POWER, n)[1]]


def _deal(rows: Rows, usable: Array, n_folds: int, seed: int) -> Array:
    """Give each group, the largest first, to the fold that has least of its classes. No fold gets a whole class."""
    fold, load = np.full(len(usable), NEVER), np.zeros((n_folds, len(rows.classes)), int)
    numbers = np.flatnonzero(usable)
    numbers = numbers[np.argsort(rows.groups[numbers], kind="stable")]
    groups = np.split(numbers, np.flatnonzero(np.diff(rows.groups[numbers])) + 1) if len(numbers) else []
    totals, sizes = np.bincount(rows.owners[numbers], minlength=len(rows.classes)), np.zeros(n_folds, int)
    for place in sorted(np.random.default_rng(seed).permutation(len(groups)), key=lambda place: -len(groups[place])):
        classes, counts = np.unique(rows.owners[groups[place]], return_counts=True)
        takes_all = (load[:, classes] + counts == totals[classes]).any(1)
        best = np.lexsort((sizes, load[:, classes].sum(1), takes_all))[0]
        if not takes_all[best]:
            fold[groups[place]] = best
            load[best, classes] += counts
            sizes[best] += counts.sum()
    return fold
