"""A classifier's answers for photos that it was not taught, and the figures that follow from them."""

from dataclasses import dataclass

import numpy as np

from data_cache.common.vectors import Array
from hallucinator.core.metrics import Z_95, percent
from hallucinator.scoring.results import ClassScore, Confusion, Finding
from hallucinator.scoring.rows import Rows


@dataclass(frozen=True)
class Answers:
    """For the photos `numbers` of `rows`: `logits` (photos, labels) after the temperature, and the `truth`'s column."""

    rows: Rows
    numbers: Array
    labels: list[str]
    logits: Array
    truth: Array

    @property
    def hits(self) -> Array:
        """Whether each answer is right."""
        return self.logits.argmax(1) == self.truth

    @property
    def independent(self) -> float:
        """Kish's effective sample size: near-duplicates are right or wrong together, so they add little."""
        sizes = np.bincount(self.rows.groups[self.numbers])
        return float(sizes.sum() ** 2 / np.square(sizes).sum())

    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have photos."""
        counts = np.bincount(self.truth)
        return percent((np.bincount(self.truth, self.hits)[counts > 0] / counts[counts > 0]).mean())

    def confusion(self, always: list[str]) -> Confusion:
        """Over the labels `always`, and any others that were given as an answer."""
        predicted, wanted = self.logits.argmax(1), set(always)
        listed = np.flatnonzero([label in wanted for label in self.labels])
        shown = np.unique(np.concatenate([listed, self.truth, predicted]))
        counts = np.zeros((len(shown), len(shown)), int)
        np.add.at(counts, (np.searchsorted(shown, self.truth), np.searchsorted(shown, predicted)), 1)
        return Confusion(labels=[self.labels[column] for column in shown], counts=counts.tolist())

    def mistakes(self) -> list[Finding]:
        """Every wrong answer, the most confident first."""
        wrong = np.flatnonzero(~self.hits)
        logits = self.logits[wrong].astype(np.float64)
        chances = 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1)
        return self.findings(wrong, logits.argmax(1), chances)

    def findings(self, places: Array, predicted: Array, chances: Array) -> list[Finding]:
        """The answers at `places`, each with a column and a chance, the highest chance first."""
        order = np.argsort(-chances, kind="stable")
        return [
            self.rows.finding(self.numbers[place], self.labels[self.truth[place]], self.labels[column], chance)
            for place, column, chance in zip(places[order], predicted[order], chances[order], strict=True)
        ]


def class_scores(confusion: Confusion) -> list[ClassScore]:
    """Each class's recall and precision."""
    counts = np.array(confusion["counts"])
    return [
        ClassScore(
            label=label,
            photos=int(photos),
            recall=percent(right / photos) if photos else None,
            precision=percent(right / called) if called else None,
        )
        for label, right, photos, called in zip(
            confusion["labels"], counts.diagonal(), counts.sum(1), counts.sum(0), strict=True
        )
    ]


def wilson(share: float, n: float) -> list[float]:
    """Wilson's 95% interval, in percent, of a share of `n` independent trials."""
    middle, half = share + Z_95**2 / (2 * n), Z_95 * np.sqrt(share * (1 - share) / n + (Z_95 / (2 * n)) ** 2)
    return [percent(end / (1 + Z_95**2 / n)) for end in (max(0, middle - half), middle + half)]
