"""Validation episodes of every size and mixture of evidence, run through the code that serves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from data_cache.common.progress import track
from hallucinator.core.dataset import Dataset
from hallucinator.core.labelled import LabelledSet
from hallucinator.fitting.calibration import traits
from hallucinator.fitting.fitter import Fitter

_WAYS = (1, 2, 5, 10, 20, 50)
_SHOTS = (1, 2, 5, 15)
_QUERIES = 8
_CLASSES_PER_TRIAL = 250
_MOST_BASE_CLASSES = 150
_FEW_NEW_CLASSES = 10

State = tuple[int, tuple[str, ...]]
"""What a class is known by: its number of shots, and its kinds of semantics."""


@dataclass(frozen=True)
class Trial:
    """Real queries' `logits` (queries, classes), their true classes, and each class's `traits`.

    `is_generalised` says that the trial has base classes together with the largest number of new classes tried.
    """

    logits: Tensor
    targets: Tensor
    traits: Tensor
    is_generalised: bool

    @cached_property
    def class_weights(self) -> Tensor:
        """Each class counts equally, however many queries it brought."""
        return 1 / torch.bincount(self.targets, minlength=len(self.traits)).clamp_min(1)


def run_trials(fitters: Sequence[Fitter], folds: Sequence[Dataset]) -> list[Trial]:
    """The trials of every fold, each through the fitter that was trained on that fold."""
    jobs = []
    for fitter, fold in zip(fitters, folds, strict=True):
        random, space = torch.Generator().manual_seed(fold.seed), fitter.recipe.space
        seen, unseen = fold.seen_validation.mapped(space), fold.validation.mapped(space)
        for mixture in _mixtures(unseen):
            labelled = unseen.having({kind for _, kinds in mixture for kind in kinds}, 1 + max(n for n, _ in mixture))
            if len(labelled.names) >= 2:
                jobs.append(_trials(fitter, seen, labelled, mixture, random, _CLASSES_PER_TRIAL // len(folds)))
    return [trial for job in track("Calibrating", jobs) for trial in job]


def _mixtures(unseen: LabelledSet) -> list[list[State]]:
    """The kinds of classifier to try. In each, the classes take the listed states in turn."""
    shots = unseen.usual_shots(_SHOTS)
    kinds = [(kind,) for kind in unseen.semantics]
    states: list[State] = [(n_shot, ()) for n_shot in shots]
    states += [(n_shot, kind) for kind in kinds for n_shot in (0, *shots[::2])]
    mixtures = [[state] for state in states]
    mixtures += [[(n_shot, ()), (0, kind)] for kind in kinds for n_shot in shots[::2]]
    return [*mixtures, [(1, ()), (shots[-1], ())], [state for state in states if state[0] <= 5]]


def _trials(
    fitter: Fitter, seen: LabelledSet, labelled: LabelledSet, mixture: list[State], random: torch.Generator, budget: int
) -> Iterator[Trial]:
    """`seen` holds fresh rows of base classes, and `labelled` validation classes. `budget` is in classes a trial."""
    assert fitter.base is not None
    base, device = fitter.base, labelled.counts.device
    sizes = sorted({min(n_way, len(labelled.names)) for n_way in _WAYS})
    budget = budget * 100 // max(100, fitter.recipe.n_synthetic**2 // 40)
    beside_base = sorted({min(_FEW_NEW_CLASSES, sizes[-1]), sizes[-1]}) if seen.names else []
    for n_way, with_base in [*((size, False) for size in sizes), *((size, True) for size in beside_base)]:
        states = [mixture[place % len(mixture)] for place in range(n_way)]
        counts = torch.tensor([n_shot for n_shot, _ in states], device=device)
        present = {
            kind: torch.tensor([kind in told for _, told in states], device=device) for kind in labelled.semantics
        }
        most = int(counts.max())
        classes = labelled.draw_classes(1 if with_base else max(1, budget // n_way), n_way, random)
        rows = labelled.draw_rows(classes, most + _QUERIES * (1 + 2 * with_base), random)
        support = labelled.support(classes, rows[..., :most], counts, present)
        queries, targets, fresh = _queries(labelled, classes, rows, most)
        if with_base:
            chosen = seen.draw_classes(1, min(_MOST_BASE_CLASSES, len(seen.names)), random)
            old = _queries(seen, chosen, seen.draw_rows(chosen, _QUERIES, random), 0)
            support = base.joined(seen.places_among(base.names)[chosen[0]], support)
            new = (queries, targets + chosen.shape[1], fresh)
            queries, targets, fresh = (torch.cat(pair, 1) for pair in zip(old, new, strict=True))
        logits = fitter.logits(support, queries)[fresh]
        yield Trial(logits.cpu(), targets[fresh].cpu(), traits(support).cpu(), with_base and n_way == sizes[-1])


def _queries(labelled: LabelledSet, classes: Tensor, rows: Tensor, first: int) -> tuple[Tensor, Tensor, Tensor]:
    """The rows from `first` on, their columns, and which of them are not repeats from a small class."""
    fresh = torch.arange(first, rows.shape[-1], device=rows.device) < labelled.counts[classes][..., None]
    targets = torch.arange(classes.shape[1], device=rows.device)[:, None].expand_as(fresh)
    return labelled.features[rows[..., first:].flatten(1)], targets.flatten(1), fresh.flatten(1)
