"""The two ways to pretrain."""

from dataclasses import dataclass
from typing import Literal

from extractor.backbones.spec import Stem

RecipeName = Literal["tuned", "paper"]


@dataclass(frozen=True)
class Recipe:
    """`auxiliary` turns on the rotation head, manifold mixup and mirror averaging."""

    optimiser: Literal["adam", "sgd"]
    rate: float
    epochs: int
    batch_size: int
    auxiliary: bool

    def stem_for(self, size: int) -> Stem:
        """The stem that leaves the last stage a map of useful size."""
        if size > 128:
            return "standard"
        return "fine" if self.auxiliary and size <= 96 else "pooled"


RECIPES: dict[RecipeName, Recipe] = {
    "paper": Recipe("adam", 1e-3, epochs=100, batch_size=128, auxiliary=False),  # AFHN, section 4.1.
    "tuned": Recipe("sgd", 0.15, epochs=150, batch_size=256, auxiliary=True),
}
