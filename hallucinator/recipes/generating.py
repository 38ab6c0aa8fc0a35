"""What the two trained recipes share: generators hallucinate features, and a head is fitted on them."""

import torch
from torch import Tensor

from hallucinator.core.networks import Seed
from hallucinator.core.support import Hallucination, Support
from hallucinator.recipes.head import HeadSettings, fit_head


class Generating:
    """The `Recipe` methods that follow from `generate` and the head's settings."""

    @property
    def head_settings(self) -> HeadSettings:
        """How the head is fitted."""
        raise NotImplementedError

    def generate(self, support: Support, n: int, seed: Seed) -> Hallucination:
        """`n` features a class, and the classifier that the head starts from."""
        raise NotImplementedError

    @property
    def n_synthetic(self) -> int:
        """The head's usual number of features a class."""
        return self.head_settings.n_synthetic

    def fit(self, support: Support, n_synthetic: int | None = None, seed: int = 0) -> tuple[Tensor, Tensor]:
        """The head, fitted on real and hallucinated features."""
        n = self.n_synthetic if n_synthetic is None else n_synthetic
        return fit_head(support, self.generate(support, n, seed), self.head_settings)

    def hallucinate(self, support: Support, n: int, seed: Seed) -> Tensor:
        """The features that the head is fitted on."""
        return self.generate(support, n, seed).features

    def gains(self, support: Support) -> Tensor:
        """The space already suits the base classes."""
        return torch.ones_like(support.means[:, 0])

    def resemblance(self, support: Support) -> None:
        """Calibration on validation classes gives a trained recipe its test for unknown photos."""
