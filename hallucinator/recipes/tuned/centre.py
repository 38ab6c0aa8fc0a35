"""Where a class probably lies, given the mean of its shots; and the network that refines any such guess."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from hallucinator.core.labelled import LabelledSet
from hallucinator.core.networks import Mlp
from hallucinator.core.records import Record
from hallucinator.core.space import unit

_HIDDEN = 512


@dataclass(frozen=True, eq=False)
class Shrinker(Record, tag="Shrinker"):
    """The posterior mean of a class under a Gaussian model of the base classes.

    Class means vary by `variances` along `axes` (axes, width), and a shot adds `noise` in every direction. So a
    shot is trusted along the directions in which classes differ, and discounted along the others.
    """

    axes: Tensor
    variances: Tensor
    noise: float

    @classmethod
    def fit(cls, base: LabelledSet) -> Self:
        """From base classes in the space. The noise is doubled: new classes are less tidy than fitted ones."""
        _, singular, axes = torch.linalg.svd(base.means, full_matrices=False)
        return cls(axes.contiguous(), singular.square() / len(base.names), 2 * float(base.residuals.square().mean()))

    def __call__(self, means: Tensor, counts: Tensor, floor: float | None) -> Tensor:
        """`floor` mean variances are added in every direction, for what the base classes did not show."""
        if floor is None:
            return means
        least = floor * self.variances.sum() / means.shape[-1] + 1e-12
        noise = self.noise / counts.clamp_min(1)[..., None]
        elsewhere, along = (variance / (variance + noise) for variance in (least, least + self.variances))
        return elsewhere * means + (means @ self.axes.T * (along - elsewhere)) @ self.axes


@dataclass(frozen=True, eq=False)
class Refiner(Record, tag="Refiner"):
    """A generator without noise that adds a learnt correction, zero at first, to a unit centre.

    Its condition is the centre followed by `1 / shots`.
    """

    network: Mlp

    @classmethod
    def create(cls, width: int, device: torch.device) -> Self:
        """The identity, ready to train."""
        return cls(Mlp.create(1, [width, _HIDDEN, width], device, silent=True))

    @property
    def noise_width(self) -> int:
        """It takes none."""
        return 0

    def __call__(self, condition: Tensor, noise: Tensor | None = None) -> Tensor:
        """(..., width + 1) to (..., 1, width)."""
        centre, root = condition[..., None, :-1], (condition.shape[-1] - 1) ** 0.5
        return unit(centre + self.network(condition[..., -1:], centre * root) / root)


def refiner_condition(centres: Tensor, counts: Tensor) -> Tensor:
    """Join unit `centres` (..., classes, width) to their `counts` of shots."""
    return torch.cat([centres, (1 / counts.clamp_min(1)).expand(centres.shape[:-1])[..., None]], -1)
