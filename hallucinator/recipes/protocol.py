"""What every recipe offers. Code outside this folder uses only this, and never asks which recipe it has."""

from collections.abc import Callable
from typing import ClassVar, Protocol

from torch import Tensor

from hallucinator.core.networks import Seed
from hallucinator.core.novelty import Resemblance
from hallucinator.core.space import Space
from hallucinator.core.support import Support

Linear = Callable[[Support], tuple[Tensor, Tensor]]
"""Makes a linear classifier for each episode: weights (episodes, classes, width) and biases (episodes, classes)."""


class Recipe(Protocol):
    """A way to turn the evidence about some classes into a linear classifier, and into synthetic features."""

    name: ClassVar[str]

    @property
    def space(self) -> Space:
        """Where the recipe works. A support's shots, and the queries, are mapped into it first."""

    @property
    def n_synthetic(self) -> int:
        """How many synthetic features a class gets when the user names no number."""

    def fit(self, support: Support, n_synthetic: int | None = None, seed: int = 0) -> tuple[Tensor, Tensor]:
        """The recipe's classifier, as `Linear` describes it."""

    def gains(self, support: Support) -> Tensor:
        """(episodes, width): what to multiply points by, so that near ones are likely to share a class."""

    def hallucinate(self, support: Support, n: int, seed: Seed) -> Tensor:
        """Synthetic features in the space: (episodes, classes, n, width)."""

    def augment(self, support: Support, n: int, seed: Seed) -> Tensor:
        """The same features as backbone vectors, of any length."""

    def resemblance(self, support: Support) -> Resemblance | None:
        """A test for photos of none of a single episode's classes. None leaves that to calibration."""

    def simpler(self) -> dict[str, Linear]:
        """The recipe with stages left out, by name, so that an evaluation can show what each stage adds."""
