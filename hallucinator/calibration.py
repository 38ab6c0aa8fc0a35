"""How logits become probabilities and `unknown`, given what each class is known by.

A class known from one shot, from attributes or from the whole base set has scores on a different scale.
Each quantity here is linear in a few traits of a class's evidence; `calibrating.py` fits them.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from hallucinator.parts import Part
from hallucinator.support import ATTRIBUTES, DESCRIPTIONS, Support

RATES = (0.0001, 0.001, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 0.9, 0.99, 1.0)
"""The false-reject rates at which thresholds are kept."""


def traits(support: Support) -> Tensor:
    """(classes, 6): base; attributes alone; sentence alone; shots; 1 / shots; 1 / shots if helped by either."""
    absent = torch.zeros_like(support.is_base)
    told = [
        support.semantics[kind].present if kind in support.semantics else absent for kind in (ATTRIBUTES, DESCRIPTIONS)
    ]
    ways_told = told[0].float() + told[1]
    alone = (support.counts == 0) / ways_told.clamp_min(1)
    few = (support.counts > 0) & ~support.is_base
    scarcity = few / support.counts.clamp_min(1)
    return torch.stack(
        [support.is_base, told[0] * alone, told[1] * alone, few, scarcity, scarcity * (ways_told > 0)], 1
    )


def with_ways(class_traits: Tensor, ways: float) -> Tensor:
    """(classes, 13): the traits, and how they change as more classes compete."""
    crowd = math.log(ways)
    return torch.cat([class_traits, class_traits * crowd, torch.full_like(class_traits[:, :1], crowd**2 / 4)], 1)


@dataclass(frozen=True, eq=False)
class Calibration(Part):
    """A logit `s` becomes `gain * (s - level) + offset`, and is divided by a temperature that follows the ways.

    The winning logit of a known photo is about `typical`, give or take `exp(log_width)`; `thresholds` are the
    quantiles, at `RATES`, of its distance from `typical` in those units.
    """

    level: float
    log_gain: Tensor
    offset: Tensor
    cooling: float
    most_ways: int
    typical: Tensor
    log_width: Tensor
    thresholds: Tensor

    def balance(self, support: Support) -> tuple[Tensor, Tensor]:
        """What to multiply each class's logit by, and then add to it."""
        known_by = traits(support)
        gain = (known_by @ self.log_gain).exp()
        return gain, known_by @ self.offset - gain * self.level

    def temperature(self, ways: int) -> float:
        """What to divide all logits by."""
        return float(min(ways, self.most_ways) ** self.cooling)

    def winning_logits(self, support: Support) -> tuple[Tensor, Tensor]:
        """For each class, the usual logit of a known photo that it wins, and how much that varies."""
        design = with_ways(traits(support), min(len(support.counts), self.most_ways))
        return design @ self.typical, (design @ self.log_width).exp()
