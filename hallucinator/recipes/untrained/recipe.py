"""The untrained recipe: its classifier, its synthetic features and its test for unknown photos."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from data_cache.cache.contents import OUTPUT, Source
from hallucinator.core.base_classes import BASE_LOG_ODDS
from hallucinator.core.networks import Seed
from hallucinator.core.novelty import Resemblance
from hallucinator.core.records import Record
from hallucinator.core.space import Space
from hallucinator.core.support import Support
from hallucinator.recipes.protocol import Linear
from hallucinator.recipes.untrained import scatter, strangers
from hallucinator.recipes.untrained.constants import Constants, constants_for
from hallucinator.recipes.untrained.distances import Distances
from hallucinator.recipes.untrained.ridge import leave_one_out_error, ridge_weights

_MOST_SHOTS_TO_LEAVE_OUT = 400  # With more, the regression weighs the blocks well enough by itself.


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
        """Calibrated logits, from a regression in which each class counts equally whatever its number of shots."""
        counts, constants = support.counts, self.constants
        distances, centre = Distances.of(support, constants), support.means.mean(1, keepdim=True)
        context, gains = distances.context(), self.gains(support, distances)[:, None]
        shares = (counts.mean() / counts).sqrt()[support.owners, None]
        rows, targets = (support.shots - centre) * gains * shares, _targets(support) * shares
        weights = ridge_weights(rows, targets, (context @ constants.log_ridge).exp()) * gains

        # A class with fewer shots than the others gets lower scores from new photos, unless that is made up for.
        scarcity = torch.stack([counts.rsqrt(), -counts.clamp_max(50).log() / 4], 1)
        log_gain, offset = constants.balance @ (scarcity - scarcity.mean(0)).T
        sharpness = (context @ constants.log_sharpness).exp()[:, None]
        weights = weights * (sharpness * log_gain.exp())[..., None]
        return weights, offset + BASE_LOG_ODDS * support.is_base - (weights * centre).sum(-1)

    def gains(self, support: Support, distances: Distances) -> Tensor:
        """(episodes, width): what to multiply vectors by, so that each block's variance is its share of one.

        Shots that lie far apart differ in what they show, and the usual output gets the larger share. Shots that lie
        close differ in grain or colour, and the inner layers do. A block that predicts left-out shots gains further.
        """
        constants, widths = self.constants, list(self.blocks.values())
        blocks = (support.shots - support.shots.mean(1, keepdim=True)).split(widths, -1)
        n, n_classes = len(support.owners), len(support.counts)
        variances = torch.stack([block.square().sum((1, 2)) for block in blocks], 1) / max(1, n - 1) + 1e-7
        is_output = support.owners.new_tensor([name.endswith(OUTPUT) for name in self.blocks], dtype=torch.bool)
        output_variance = (variances * is_output).sum(1) / variances.sum(1)
        signs = torch.stack([torch.ones_like(output_variance), distances.between - 0.5, 4 * (output_variance - 0.6)], 1)
        odds = (signs @ constants.output_odds)[:, None]
        log_shares = torch.where(is_output, odds - is_output.sum().log(), -(~is_output).sum().log())
        if len(widths) > 1 < n_classes < n <= _MOST_SHOTS_TO_LEAVE_OUT:
            kernels = torch.stack([block @ block.mT for block in blocks], 1) / variances[..., None, None]
            log_shares = log_shares - constants.block_evidence * leave_one_out_error(kernels, _targets(support)).log()
        return (log_shares.softmax(1) / variances).sqrt().repeat_interleave(support.owners.new_tensor(widths), 1)

    def hallucinate(self, support: Support, n: int, seed: Seed) -> Tensor:
        """A centre for each class, plus scatter like that of the shots."""
        return self._scattered(support, n, seed, lambda points: points)

    def augment(self, support: Support, n: int, seed: Seed) -> Tensor:
        """Synthetic features as backbone vectors."""
        return self._scattered(support, n, seed, self.space.uncentred)

    def resemblance(self, support: Support) -> Resemblance:
        """The test for photos of none of a single episode's classes."""
        return strangers.resemblance(support, self.space, self.constants)

    def simpler(self) -> dict[str, Linear]:
        """It has no stages."""
        return {}

    def _scattered(self, support: Support, n: int, seed: Seed, finish: Callable[[Tensor], Tensor]) -> Tensor:
        within = Distances.of(support, self.constants).within
        return scatter.synthesise(support, self.fit(support)[0], within, n, seed, finish)


def _targets(support: Support) -> Tensor:
    return one_hot(support.owners, len(support.counts)) - 1 / len(support.counts)
