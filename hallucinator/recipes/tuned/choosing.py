"""Choosing every setting of the `tuned` recipe on validation classes."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from data_cache.common.progress import progress
from hallucinator.core.labelled import LabelledSet
from hallucinator.core.space import Space, unit
from hallucinator.core.support import SHOTS
from hallucinator.fitting.fitter import Fitter
from hallucinator.recipes.head import HeadSettings
from hallucinator.recipes.tuned import training
from hallucinator.recipes.tuned.recipe import Tuned
from hallucinator.recipes.tuned.search import search
from hallucinator.recipes.tuned.settings import PriorSettings, ShotSettings, TunedSettings
from hallucinator.recipes.validation import Validation

log = logging.getLogger(__name__)

_SHRINKAGES: list[float | None] = [None, 10, 3, 1, 0.3]
_CROWDING: dict[str, list[Any]] = {"crowding": [0, 0.1, 0.2, 0.3, 0.5], "sharpness": [5, 10]}
_SHOT_GRID: dict[str, list[Any]] = {"floor": [None, 3, 1, 0.3, 0.1], **_CROWDING, "pull": [0, 0.3, 0.6]}
_KERNEL_GRID: dict[str, list[Any]] = {
    "unevenness": [1, 3],
    "by_angle": [False, True],
    "power": [1, 0.5],
    "gamma": [0.25, 0.5, 1, 2, 4],
    "ridge": [0.01, 0.03, 0.1, 0.3, 1],
}
_FEWEST_COLUMNS_FOR_ANGLES = 8
_PRIOR_WEIGHTS = [0.1, 0.3, 0.6, 1, 1.5, 2.5]
_REFINER_STOPS = (25, 50, 100, 200, 300, 450, 600)
_PATIENCE = 3
_PENALTIES = [1000, 300, 100, 30, 10]
_COUNTS = [20, 60]


def choose(
    raw: LabelledSet, raw_validation: LabelledSet, start: TunedSettings, seed: int
) -> tuple[Tuned, dict[str, float]]:
    """Generators fitted on `raw` with the best settings, and the validation score after each stage."""
    log.info("Choosing the space and the centre on %d validation classes", len(raw_validation.names))
    tuned = choose_space(raw, raw_validation, start, seed)
    base, validation = raw.mapped(tuned.space), Validation(raw_validation.mapped(tuned.space), seed)
    scores = {"space": validation.few_shot(lambda support: (unit(support.means), 0 * support.means[..., 0]))}

    def few_shot(candidate: Tuned) -> float:
        return validation.few_shot(candidate.centres)

    shots = search(start.shots, _SHOT_GRID, lambda each: few_shot(_with_shots(tuned, each)), validation.margin)
    tuned = _with_shots(tuned, shots)
    scores["closed-form centre"] = few_shot(tuned)
    tuned, steps = _choose_refiner(tuned, base, SHOTS, few_shot, validation.margin)
    tuned = _with_shots(tuned, replace(shots, steps=steps))
    scores["learnt centre"] = few_shot(tuned)
    for kind in base.semantics:
        tuned = _choose_semantics(tuned, base, validation, kind, scores)

    labelled = validation.labelled.having(rows=2)
    radius = min(0.99, max(0.01, float(labelled.residuals.square().sum(1).mean().sqrt())))
    tuned = training.with_spreads(_with(tuned, length=(1 - radius**2) ** 0.5, radius=radius), base)
    scores["spread's likeness to real classes"] = _likeness(tuned, labelled)
    tuned = _with(tuned, head=_choose_head(tuned, validation))
    scores["with hallucination"] = validation.few_shot(Fitter(tuned).fit)
    return tuned, scores


def choose_space(raw: LabelledSet, raw_validation: LabelledSet, start: TunedSettings, seed: int) -> Tuned:
    """The closed form in the space that suits few-shot episodes best."""
    spaces = dict(zip(_SHRINKAGES, Space.fit_each(raw, _SHRINKAGES), strict=True))

    def fitted(settings: TunedSettings) -> Tuned:
        return training.closed_form(raw.mapped(spaces[settings.shrinkage]), spaces[settings.shrinkage], settings)

    def score(settings: TunedSettings) -> float:
        candidate = fitted(settings)
        return Validation(raw_validation.mapped(candidate.space), seed).few_shot(candidate.centres)

    return fitted(search(start, {"shrinkage": _SHRINKAGES}, score, Validation(raw_validation, seed).margin))


def choose_prior(tuned: Tuned, base: LabelledSet, validation: Validation, kind: str, *, crowding: bool = True) -> Tuned:
    """`tuned` with the closed-form prior that suits zero-shot classification best."""
    grid = _KERNEL_GRID | (_CROWDING if crowding else {})
    start = PriorSettings()
    if base.semantics[kind].values.shape[1] < _FEWEST_COLUMNS_FOR_ANGLES:
        del grid["by_angle"]
    else:
        start = replace(start, by_angle=True)

    def fitted(settings: PriorSettings) -> Tuned:
        prior = training.fit_prior(base, kind, settings)[0]
        return _with_prior(replace(tuned, priors={**tuned.priors, kind: prior}), kind, settings)

    return fitted(
        search(start, grid, lambda each: validation.zero_shot(fitted(each).centres, kind), validation.margin, 3)
    )


def _choose_semantics(
    tuned: Tuned, base: LabelledSet, validation: Validation, kind: str, scores: dict[str, float]
) -> Tuned:
    def zero_shot(candidate: Tuned) -> float:
        return validation.zero_shot(candidate.centres, kind)

    def with_shots(settings: PriorSettings) -> float:
        return validation.few_shot(_with_prior(tuned, kind, settings).centres, [kind])

    tuned = choose_prior(tuned, base, validation, kind)
    scores[f"{kind}, closed form"] = zero_shot(tuned)
    tuned, steps = _choose_refiner(tuned, base, kind, zero_shot, validation.margin)
    scores[f"{kind}, learnt"] = zero_shot(tuned)
    settings = search(replace(tuned.settings.priors[kind], steps=steps), {"weight": _PRIOR_WEIGHTS}, with_shots, 0)
    scores[f"shots and {kind}"] = with_shots(settings)
    return _with_prior(tuned, kind, settings)


def _choose_refiner(
    tuned: Tuned, base: LabelledSet, kind: str, score: Callable[[Tuned], float], margin: float
) -> tuple[Tuned, int]:
    """Train a refiner and keep its best stop. Step zero, the closed form, has to be beaten by `margin`."""
    refiner, steps = training.refine(tuned, base, kind, _REFINER_STOPS[-1])
    best, best_step, best_score, misses = tuned, 0, score(tuned) + margin, 0
    with progress(f"Centre from {kind}", _REFINER_STOPS[-1]) as advance:
        for step in steps:
            advance(1)
            if step in _REFINER_STOPS:
                candidate = replace(tuned, refiners={**tuned.refiners, kind: refiner.frozen()})
                if (found := score(candidate)) > best_score:
                    best, best_step, best_score, misses = candidate, step, found, 0
                elif (misses := misses + 1) == _PATIENCE:
                    break
    return best, best_step


def _choose_head(tuned: Tuned, validation: Validation) -> HeadSettings:
    def score(head: HeadSettings) -> float:
        fit = Fitter(_with(tuned, head=head)).fit
        scores = [validation.few_shot(fit, shots=(1, 5, 15), effort=0.5)]
        scores += [validation.zero_shot(fit, kind) for kind in tuned.priors]
        return sum(scores) / len(scores)

    head = search(tuned.head, {"penalty": _PENALTIES}, score, validation.margin)
    return search(head, {"n_synthetic": _COUNTS}, score, 0.002 + validation.margin)  # More costs time.


def _likeness(tuned: Tuned, labelled: LabelledSet) -> float:
    """The cosine between the covariance of hallucinated scatter and that of real validation classes."""
    spread = tuned.spreads[SHOTS]
    centres = unit(labelled.means) * labelled.means.shape[1] ** 0.5
    noise = torch.randn(len(centres), 4000 // len(centres), spread.noise_width, device=centres.device)
    fake, real = (
        unit((each.T @ each).flatten()) for each in (spread.scatter(centres, noise).flatten(0, 1), labelled.residuals)
    )
    return float(fake @ real)


def _with(tuned: Tuned, **changes: Any) -> Tuned:
    return replace(tuned, settings=replace(tuned.settings, **changes))


def _with_shots(tuned: Tuned, settings: ShotSettings) -> Tuned:
    return _with(tuned, shots=settings)


def _with_prior(tuned: Tuned, kind: str, settings: PriorSettings) -> Tuned:
    return _with(tuned, priors={**tuned.settings.priors, kind: settings})
