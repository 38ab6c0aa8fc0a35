"""Training whichever recipe some settings belong to. This is the one place that tells them apart."""

from collections.abc import Sequence
from dataclasses import dataclass

from hallucinator.core.labelled import LabelledSet
from hallucinator.recipes import paper
from hallucinator.recipes.paper import PaperSettings
from hallucinator.recipes.protocol import Recipe
from hallucinator.recipes.tuned import choosing, training
from hallucinator.recipes.tuned.settings import TunedSettings
from hallucinator.recipes.untrained.recipe import Untrained

Settings = TunedSettings | PaperSettings


@dataclass(frozen=True)
class Chosen:
    """The settings to train with, the recipe that they gave on each fold, and the validation score of each stage."""

    settings: Settings
    recipes: Sequence[Recipe]
    scores: dict[str, float]


def must_earn_its_place(settings: Settings) -> bool:
    """Whether the recipe is cross-fitted, and kept only where it beats no training. The papers' is run as asked."""
    return isinstance(settings, TunedSettings)


def choose(settings: Settings, folds: Sequence[tuple[LabelledSet, LabelledSet]], start: Untrained, seed: int) -> Chosen:
    """Fit on each fold's training classes, and choose what the recipe leaves open on its validation classes."""
    if isinstance(settings, PaperSettings):
        return Chosen(settings, [paper.fit(base, settings) for base, _ in folds], {})
    recipes, scores = choosing.choose(folds, settings, start, seed)
    return Chosen(recipes[0].settings, recipes, scores)


def fit(settings: Settings, base: LabelledSet, start: Untrained) -> Recipe:
    """The recipe trained on the base classes' backbone vectors."""
    return paper.fit(base, settings) if isinstance(settings, PaperSettings) else training.fit(base, settings, start)
