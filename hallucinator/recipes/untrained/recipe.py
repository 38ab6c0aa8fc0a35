"""The untrained recipe: its classifier, its synthetic features and its test for unknown photos."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor

from data_cache.cache.contents import Source
from hallucinator.core.networks import Seed
from hallucinator.core.novelty import Resemblance
from hallucinator.core.records import Record
from hallucinator.core.space import Space
from hallucinator.core.support import Support
from hallucinator.recipes.protocol import Linear
from hallucinator.recipes.untrained import fitting, scatter, strangers, words
from hallucinator.recipes.untrained.constants import Constants, constants_for
from hallucinator.recipes.untrained.distances import Distances
from hallucinator.recipes.untrained.weighing import block_gains


@dataclass(frozen=True, eq=False)
class Untrained(Record, tag="Untrained"):
    """Everything is worked out from the shots at hand. `blocks` has the name and width of each block of a vector."""

    name: ClassVar[str] = "untrained"

    space: Space
    blocks: dict[str, int]
    constants: Constants

    @classmethod
    def of(cls, source: Source, constants: Constants | None = None) -> Self:
        """The recipe for vectors from this source."""
        constants = constants or constants_for((source.backbone or {}).get("name"))
        mean = constants.mean if len(constants.mean) else torch.zeros(source.width)
        return cls(Space(mean), source.blocks, constants)

    @property
    def knows_its_backbone(self) -> bool:
        """Whether the constants were fitted for these very vectors, and are not the plain ones."""
        return len(self.constants.mean) > 0

    @property
    def n_synthetic(self) -> int:
        """The regression has a closed form, so it needs no synthetic features."""
        return 0

    def fit(self, support: Support, n_synthetic: int | None = None, seed: int = 0) -> tuple[Tensor, Tensor]:
        """Calibrated logits."""
        return fitting.fit(support, self.blocks, self.constants)

    def gains(self, support: Support) -> Tensor:
        """The weight of each block, as the shots give it. With no shot, the blocks stay as the backbone made them."""
        if not len(support.owners):
            return torch.ones_like(support.means[:, 0])
        support = fitting.with_shots_only(support)
        return block_gains(support, Distances.of(support, self.constants), self.blocks, self.constants)

    def hallucinate(self, support: Support, n: int, seed: Seed) -> Tensor:
        """A centre for each class, plus scatter like that of the shots."""
        return self._scattered(support, n, seed, lambda points: points)

    def augment(self, support: Support, n: int, seed: Seed) -> Tensor:
        """Synthetic features as backbone vectors."""
        return self._scattered(support, n, seed, self.space.uncentred)

    def resemblance(self, support: Support) -> Resemblance | None:
        """The test for photos of none of a single episode's classes. It needs a shot of every class."""
        return strangers.resemblance(support, self.space, self.constants) if support.counts.all() else None

    def simpler(self) -> dict[str, Linear]:
        """It has no stages."""
        return {}

    def _scattered(self, support: Support, n: int, seed: Seed, finish: Callable[[Tensor], Tensor]) -> Tensor:
        weights, support = self.fit(support)[0], words.with_stand_ins(support)
        return scatter.synthesise(support, weights, Distances.of(support, self.constants).within, n, seed, finish)
