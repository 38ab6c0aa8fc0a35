"""Where a class probably lies, given its attributes or sentence: kernel ridge regression on the base classes."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from hallucinator.core.records import Record
from hallucinator.core.space import unit
from hallucinator.recipes.tuned.settings import PriorSettings


@dataclass(frozen=True, eq=False)
class Scaling(Record, tag="Scaling"):
    """Brings raw columns to comparable sizes, whatever their units."""

    power: float
    mean: Tensor
    gain: Tensor
    by_angle: bool

    @classmethod
    def fit(cls, rows: Tensor, settings: PriorSettings) -> Self:
        """Columns keep their relative spread, but only within a factor `unevenness` of the median's.

        So 1 standardises them, and no value lets a column in grams swamp those in percent, or the reverse.
        """
        rows = _compressed(rows, settings.power).double()
        spread = rows.std(0, correction=0)
        varies = spread > 1e-6 * rows.abs().amax(0)
        usual = spread[varies].median().nan_to_num(1)
        wanted = spread.clamp(usual / settings.unevenness, usual * settings.unevenness) * varies
        gain = torch.where(varies, wanted / spread / wanted.norm(), 0)
        return cls(settings.power, rows.mean(0).float(), gain.float(), settings.by_angle)

    def __call__(self, rows: Tensor) -> Tensor:
        """Centred rows of length one on average, or with `by_angle` exactly."""
        scaled = ((_compressed(rows, self.power) - self.mean) * self.gain).clamp(-1e6, 1e6)
        return unit(scaled) if self.by_angle else scaled


def _compressed(rows: Tensor, power: float) -> Tensor:
    return rows if power == 1 else rows.abs().pow(power).copysign(rows)


@dataclass(frozen=True, eq=False)
class Prior(Record, tag="Prior"):
    """The kernel is `exp(-gamma |a - b|^2 / 2)`, between scaled rows and the base classes' `rows`."""

    scaling: Scaling
    rows: Tensor
    gamma: float
    coefficients: Tensor

    @classmethod
    def fit(cls, rows: Tensor, centres: Tensor, settings: PriorSettings) -> tuple[Self, Tensor]:
        """The prior, and the unit centre that it would give each base class had it never seen that class."""
        scaling = Scaling.fit(rows, settings)
        scaled = scaling(rows)
        kernel = (-settings.gamma / 2 * _square_distances(scaled, scaled)).exp().double()
        inverse = torch.linalg.inv(kernel + settings.ridge * torch.eye(len(rows), device=rows.device)).float()
        coefficients = inverse @ centres
        return cls(scaling, scaled, settings.gamma, coefficients), unit(
            centres - coefficients / inverse.diag()[:, None]
        )

    def __call__(self, rows: Tensor) -> Tensor:
        """Raw rows (..., columns) to unit centres. Only direction counts, so a distant row cannot underflow."""
        similarities = (-self.gamma / 2 * _square_distances(self.scaling(rows), self.rows)).softmax(-1)
        return unit(similarities @ self.coefficients)


def _square_distances(rows: Tensor, others: Tensor) -> Tensor:
    return rows.square().sum(-1, keepdim=True) - 2 * rows @ others.T + others.square().sum(-1)
