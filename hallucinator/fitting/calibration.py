"""How logits become probabilities and `unknown`, given what each class is known by.

A class known from one shot, from attributes or from the whole base set has scores on a different scale.
Each quantity here is linear in a few traits of a class's evidence; `training/calibration_fit.py` fits them.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from hallucinator.core.base_classes import protection_needed
from hallucinator.core.records import Record
from hallucinator.core.support import ATTRIBUTES, DESCRIPTIONS, Support

IS_BASE = 0
"""The column of `traits` that marks base classes."""


def traits(support: Support) -> Tensor:
    """(classes, 6): what each class is known by.

    The columns are: is a base class; has only attributes; has only a sentence; is new and has shots; `2 / (shots + 1)`
    for such a class; and that figure again if it also has attributes or a sentence.
    """
    absent = torch.zeros_like(support.is_base)
    told = [
        support.semantics[kind].present if kind in support.semantics else absent for kind in (ATTRIBUTES, DESCRIPTIONS)
    ]
    ways_told = told[0].float() + told[1]
    alone = (support.counts == 0) / ways_told.clamp_min(1)
    few = (support.counts > 0) & ~support.is_base
    scarcity = few * 2 / (support.counts + 1)
    return torch.stack(
        [support.is_base, told[0] * alone, told[1] * alone, few, scarcity, scarcity * (ways_told > 0)], 1
    )


def protected(class_traits: Tensor) -> Tensor:
    """(classes,): the share of `protection` that each class gets. All are 0 if any class has no photos."""
    if not class_traits[:, IS_BASE].any():
        return class_traits[:, IS_BASE]
    return protection_needed(class_traits[:, IS_BASE]) * ~class_traits[:, IS_BASE + 1 : IS_BASE + 3].any()


def in_context(class_traits: Tensor, most_ways: int) -> Tensor:
    """(classes, 23): the traits, and how they change as more classes, and more base classes, compete."""
    log_ways = math.log(min(len(class_traits), most_ways)) / 2 - 1
    new = class_traits[:, IS_BASE + 1 :]
    base_share = class_traits[:, IS_BASE].mean()
    return torch.cat([class_traits, class_traits * log_ways, new * log_ways**2, class_traits * base_share], 1)


@dataclass(frozen=True, eq=False)
class Calibration(Record, tag="Calibration"):
    """A logit `s` becomes `gain * (s - level) + offset`, and all of a classifier's are divided by a temperature.

    The winning logit of a known photo is about `typical`, and one in twenty is `exp(log_width)` below that.
    `thresholds` are the quantiles, at `RATES`, of its distance from `typical` in those units. Beyond the
    `most_ways` that validation could try, nothing is extrapolated. `protection` is a further offset for base classes
    beside classes that were added from photos.
    """

    level: float
    most_ways: int
    log_gain: Tensor
    offset: Tensor
    log_temperature: Tensor
    typical: Tensor
    log_width: Tensor
    thresholds: Tensor
    protection: float = 0.0

    def balance(self, support: Support) -> tuple[Tensor, Tensor]:
        """What to multiply each class's logit by, and then add to it."""
        known_by = traits(support)
        gain = (known_by @ self.log_gain).exp()
        return gain, known_by @ self.offset + self.protection * protected(known_by) - gain * self.level

    def confidence(self, support: Support) -> tuple[float, Tensor, Tensor]:
        """The temperature; and for each class, the usual logit of a known photo that it wins, and the width."""
        known_by = traits(support)
        design = in_context(known_by, self.most_ways)
        typical = design @ self.typical + self.protection * protected(known_by)
        return math.exp(design.mean(0) @ self.log_temperature), typical, (design @ self.log_width).exp()
