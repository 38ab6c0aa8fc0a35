"""The space that classifiers work in: centred, whitened by the variation within base classes, unit length."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from hallucinator.core.labelled import LabelledSet
from hallucinator.core.records import Record


def unit(vectors: Tensor) -> Tensor:
    """Each vector at length one. A zero vector stays zero."""
    return vectors / torch.linalg.vector_norm(vectors, dim=-1, keepdim=True).clamp_min(1e-20)


@dataclass(frozen=True, eq=False)
class Space(Record, tag="Space"):
    """`unit((unit(x) - mean) @ whitening)`. Without `mean` it is the backbone's own space, untouched."""

    mean: Tensor | None = None
    whitening: Tensor | None = None

    @classmethod
    def fit_each(cls, base: LabelledSet, shrinkages: list[float | None]) -> list[Self]:
        """One space for each shrinkage: that many mean eigenvalues are added to every eigenvalue."""
        mean = unit(base.features).mean(0)
        if all(shrinkage is None for shrinkage in shrinkages):
            return [cls(mean) for _ in shrinkages]
        variances, axes = base.mapped(cls(mean)).within_class_axes()
        level = variances.mean() + 1e-12
        return [
            cls(mean, None if shrinkage is None else axes * (variances / level + shrinkage).rsqrt() @ axes.T)
            for shrinkage in shrinkages
        ]

    def __call__(self, features: Tensor) -> Tensor:
        """Backbone vectors (..., width) in this space."""
        if self.mean is None:
            return features
        centred = unit(features) - self.mean
        return unit(centred if self.whitening is None else centred @ self.whitening)

    def colouring(self) -> Tensor | None:
        """The matrix that undoes the whitening."""
        return None if self.whitening is None else torch.linalg.inv(self.whitening.double()).float()

    def uncentred(self, rays: Tensor) -> Tensor:
        """Undo the centring: where each unit ray from `mean` meets the unit sphere."""
        if self.mean is None:
            return rays
        along = rays @ self.mean
        reach = (along**2 + 1 - self.mean @ self.mean).clamp_min(0).sqrt() - along
        return torch.addcmul(self.mean, reach[..., None], rays)

    def inverse(self, points: Tensor) -> Tensor:
        """The backbone vectors, at unit length, that this space maps to the directions of `points`."""
        colouring = self.colouring()
        return self.uncentred(unit(points if colouring is None else points @ colouring))
