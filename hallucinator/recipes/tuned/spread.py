"""How a class's members scatter about its centre: the adversarially trained half of a hallucination."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from hallucinator.core.labelled import LabelledSet
from hallucinator.core.networks import Mlp
from hallucinator.core.records import Record

HIDDEN = 128
_MOST_AXES = 512


def within_class_factor(base: LabelledSet) -> Tensor:
    """(axes, width): unit Gaussian noise times it has the base classes' within-class covariance."""
    variances, axes = base.within_class_axes(_MOST_AXES)
    return (axes * (variances + 1e-8).sqrt()).T.contiguous()


@dataclass(frozen=True, eq=False)
class Spread(Record, tag="Spread"):
    """`length * centre + gain * (noise @ factor + network(centre, noise))`.

    It starts as the base classes' Gaussian, and the network learns how the scatter depends on the centre. Both
    terms are odd in the noise, so training cannot move the centre. Networks learn best on values near one, so
    centres and results are unit vectors times the square root of their width.
    """

    factor: Tensor
    network: Mlp
    length: float
    gain: float = 1.0
    basis: Tensor | None = None

    @classmethod
    def create(cls, factor: Tensor, length: float) -> Self:
        """The Gaussian, ready to train."""
        axes, width = factor.shape
        return cls(factor * width**0.5, Mlp.create(width, [axes, HIDDEN, width], factor.device, silent=True), length)

    @property
    def noise_width(self) -> int:
        """One value an axis."""
        return len(self.factor)

    def __call__(self, centres: Tensor, noise: Tensor) -> Tensor:
        """(..., width) and (..., n, noise_width) to (..., n, width)."""
        return torch.add(self._middle(centres)[..., None, :], self.scatter(centres, noise), alpha=self.gain)

    def scatter(self, centres: Tensor, noise: Tensor) -> Tensor:
        """The odd part, before `gain`."""
        return self.network.odd(centres, noise).add_(noise @ self.factor)

    def pairs(self, centres: Tensor, noise: Tensor) -> Tensor:
        """(..., 2n, width): the features of `noise` and of its negative, side by side."""
        signs = centres.new_tensor([[self.gain], [-self.gain]])
        middle = self._middle(centres)[..., None, None, :]
        return torch.addcmul(middle, self.scatter(centres, noise)[..., None, :], signs).flatten(-3, -2)

    def matched(self, centres: Tensor, length: float, radius: float) -> Self:
        """Resized so that classes at `centres` have that mean length and root-mean-square radius."""
        noise = torch.randn(len(centres), 8, self.noise_width, device=centres.device)
        return replace(self, length=length, gain=radius / float(self.scatter(centres, noise).square().mean().sqrt()))

    def followed_by(self, basis: Tensor) -> Self:
        """Gives this spread's results times `basis`, which is folded into the weights at no cost a feature."""
        hidden, output = self.network.weights
        network = replace(self.network, weights=[hidden, basis.T @ output])
        return replace(self, factor=self.factor @ basis, network=network, basis=basis)

    def _middle(self, centres: Tensor) -> Tensor:
        return self.length * (centres if self.basis is None else centres @ self.basis)
