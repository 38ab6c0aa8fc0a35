"""One set of settings tried on several folds at once. A fold is one division into training and validation classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Self

from hallucinator.core.labelled import LabelledSet
from hallucinator.recipes.tuned.recipe import Tuned
from hallucinator.recipes.tuned.settings import PriorSettings, TunedSettings
from hallucinator.recipes.validation import Validation


@dataclass(frozen=True)
class Fold:
    """The recipe as fitted on `base`. Both groups of classes are in its space."""

    tuned: Tuned
    base: LabelledSet
    validation: Validation


@dataclass(frozen=True)
class Candidate:
    """Folds that all have the same settings."""

    folds: list[Fold]

    @property
    def settings(self) -> TunedSettings:
        """What the folds share."""
        return self.folds[0].tuned.settings

    @property
    def margin(self) -> float:
        """The least gain worth leaving a default for. The fewer the classes, the more a gain may be luck."""
        return 0.02 / sum(len(fold.validation.labelled.names) for fold in self.folds)

    def mean(self, score: Callable[[Fold], float]) -> float:
        """A score's mean over the folds."""
        return fmean(map(score, self.folds))

    def refitted(self, change: Callable[[Fold], Tuned]) -> Self:
        """With each fold's recipe changed."""
        return replace(self, folds=[replace(fold, tuned=change(fold)) for fold in self.folds])

    def with_settings(self, **changes: Any) -> Self:
        """With settings changed that need no refitting."""
        settings = replace(self.settings, **changes)
        return self.refitted(lambda fold: replace(fold.tuned, settings=settings))

    def with_prior(self, kind: str, settings: PriorSettings) -> Self:
        """With the settings for one kind of semantics changed."""
        return self.with_settings(priors={**self.settings.priors, kind: settings})
