"""From evidence to linear classifiers. Serving, validation and evaluation all come through here."""

from dataclasses import dataclass
from typing import Protocol, Self

import torch
from torch import Tensor

from hallucinator.core.base_classes import Base
from hallucinator.core.networks import Seed
from hallucinator.core.records import Record
from hallucinator.core.space import Space, unit
from hallucinator.core.support import Hallucination, Support
from hallucinator.fitting.calibration import Calibration
from hallucinator.recipes.head import HeadSettings, fit_head


class Generators(Protocol):
    """A recipe's trained generators."""

    @property
    def space(self) -> Space: ...

    @property
    def head(self) -> HeadSettings: ...

    def hallucinate(self, support: Support, n: int, seed: Seed) -> Hallucination: ...


@dataclass(frozen=True, eq=False)
class NoGenerators(Record, tag="NoGenerators"):
    """A backbone alone: the head starts from each class's mean direction and sees only real shots."""

    space: Space
    head: HeadSettings

    @classmethod
    def create(cls, width: int) -> Self:
        """Uncentred cosines lie close together, so they are scaled up further than those in a fitted space."""
        return cls(Space(torch.zeros(width)), HeadSettings(n_synthetic=0, scale=40, penalty=10, steps=10))

    def hallucinate(self, support: Support, n: int, seed: Seed) -> Hallucination:
        """No features."""
        means = support.means
        return Hallucination(means[:, :, None][:, :, :0], unit(means), means.new_zeros(means.shape[:2]))


@dataclass(frozen=True, eq=False)
class Fitter(Record, tag="Fitter"):
    """Everything that a model has learnt. A backbone alone has neither base classes nor a calibration."""

    generators: Generators
    base: Base | None = None
    calibration: Calibration | None = None

    def fit(self, support: Support, n_synthetic: int | None = None, seed: int = 0) -> tuple[Tensor, Tensor]:
        """Weights (episodes, classes, width) and biases, balanced between kinds of evidence if calibrated."""
        head = self.generators.head
        fakes = self.generators.hallucinate(support, head.n_synthetic if n_synthetic is None else n_synthetic, seed)
        weights, bias = fit_head(support, fakes, head)
        if self.calibration is None:
            return weights, bias
        gain, offset = self.calibration.balance(support)
        return weights * gain[:, None], bias * gain + offset

    def logits(self, support: Support, queries: Tensor, n_synthetic: int | None = None, seed: int = 0) -> Tensor:
        """(episodes, queries, classes) for queries (episodes, queries, width) in the space."""
        weights, bias = self.fit(support, n_synthetic, seed)
        return torch.baddbmm(bias[:, None], queries, weights.mT)
