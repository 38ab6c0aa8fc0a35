"""What a model keeps of the classes that it was fitted on, so that they can join any classifier."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from hallucinator.core.labelled import LabelledSet
from hallucinator.core.records import Record
from hallucinator.core.space import Space
from hallucinator.core.support import Semantics, Support

BASE_LOG_ODDS = math.log(3)
"""When many classes are added from photos, a base class is taken to be three times as likely as one of them.

People rely on what a model already gets right, so taking an old class's photo costs more than missing a new one's.
"""

_MANY = 0.3


def protection_needed(is_base: Tensor) -> Tensor:
    """(classes,): how much of those odds each class gets, from 0 to 1.

    A few added classes take few of the old photos, and would only be handicapped. The odds apply in full once the
    added classes number 30% of the base classes.
    """
    n_base = is_base.sum()
    return is_base * ((len(is_base) - n_base) / (_MANY * n_base.clamp_min(1))).clamp_max(1).square()


@dataclass(frozen=True, eq=False)
class Base(Record, tag="Base"):
    """`means` and `rows` are in the recipe's space. `overall_mean` and the mean `length` are of backbone vectors.

    `rows` are sorted by class, and kept only for a recipe that fits on real rows alone.
    """

    names: list[str]
    means: Tensor
    counts: Tensor
    semantics: dict[str, Semantics]
    overall_mean: Tensor
    length: float
    rows: Tensor | None = None

    @classmethod
    def of(cls, labelled: LabelledSet, space: Space, *, keep_rows: bool = False) -> Self:
        """Summarise backbone vectors."""
        length = float(labelled.features.norm(dim=1).mean())
        mapped, overall_mean = labelled.mapped(space), labelled.features.mean(0)
        rows = mapped.features if keep_rows else None
        return cls(
            labelled.names, mapped.means, labelled.counts.float(), labelled.semantics, overall_mean, length, rows
        )

    def joined(self, classes: Tensor, support: Support, places: Tensor | None = None) -> Support:
        """These base `classes`, followed by those of a single episode's `support`.

        `places` gives each class of the support its column instead; one that lands on a base class adds to it.
        """
        n_base, device = len(classes), classes.device
        if places is None:
            places = n_base + torch.arange(len(support.counts), device=device)
        size = n_base + int((places >= n_base).sum())

        def padded(values: Tensor) -> Tensor:
            return torch.cat([values[classes], values.new_zeros(size - n_base, *values.shape[1:])])

        counts = padded(self.counts).index_add_(0, places, support.counts)
        sums = padded(self.means * self.counts[:, None]).index_add_(
            0, places, support.means[0] * support.counts[:, None]
        )
        semantics = {}
        for kind in dict.fromkeys([*self.semantics, *support.semantics]):
            own = self.semantics.get(kind) or support.semantics[kind].blank(len(self.names))
            values, present = padded(own.values), padded(own.present)
            if (given := support.semantics.get(kind)) is not None:
                values[places[given.present]] = given.values[0, given.present]
                present[places[given.present]] = True
            semantics[kind] = Semantics(values[None], present)
        is_base = torch.arange(size, device=device) < n_base
        means = sums / counts.clamp_min(1)[:, None]
        shots, owners = support.shots, places[support.owners]
        if self.rows is not None:
            columns = torch.full((len(self.names),), -1, device=device)
            columns[classes] = torch.arange(n_base, device=device)
            columns = columns.repeat_interleave(self.counts.long())
            shots, owners = (
                torch.cat([self.rows[None, columns >= 0], shots], 1),
                torch.cat([columns[columns >= 0], owners]),
            )
        return Support(shots, owners, means[None], counts, is_base, semantics)
