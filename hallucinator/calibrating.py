"""Fitting a `Calibration` to validation trials."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hallucinator.calibration import RATES, Calibration, with_ways
from hallucinator.metrics import best_seen_offset
from hallucinator.trials import Trial

_N_TRAITS = 6
_PRIOR_WEIGHT = 0.2  # Against one validation row's loss; it keeps a small or easy set from extremes.
_OFFSET_PRIOR_WIDTH = 5.0


def calibrate(trials: list[Trial], n_rows: int) -> Calibration:
    """Balance and temperature by likelihood, the base classes' offset by H, then the `unknown` thresholds.

    `n_rows` is how many different validation rows the trials were drawn from.
    """
    level = float(torch.cat([trial.logits.gather(1, trial.targets[:, None]) for trial in trials]).mean())
    log_gain, offset, cooling = _most_likely(trials, level, n_rows)
    balanced = [replace(trial, logits=_balanced(trial, level, log_gain, offset)) for trial in trials]
    with_base = [(t.logits, t.targets, t.traits[:, 0] > 0) for t in balanced if t.traits[:, 0].any()]
    if with_base:
        offset[0] += best_seen_offset(with_base)

    winners = [_balanced(trial, level, log_gain, offset).max(1) for trial in trials]
    logits = torch.cat([winner.values for winner in winners])
    design = torch.cat([with_ways(t.traits, len(t.traits))[w.indices] for t, w in zip(trials, winners, strict=True)])
    typical = _regress(design, logits)
    misses = logits - design @ typical
    log_width = _regress(design, (misses.abs() + 0.1 * misses.std() + 1e-6).log())
    thresholds = (misses / (design @ log_width).exp()).quantile(torch.tensor(RATES))
    most_ways = max(len(trial.traits) for trial in trials)
    return Calibration(level, log_gain, offset, cooling, most_ways, typical, log_width, thresholds)


def _balanced(trial: Trial, level: float, log_gain: Tensor, offset: Tensor) -> Tensor:
    return (trial.traits @ log_gain).exp() * (trial.logits - level) + trial.traits @ offset


def _most_likely(trials: list[Trial], level: float, n_rows: int) -> tuple[Tensor, Tensor, float]:
    contests = [trial for trial in trials if len(trial.traits) > 1]
    # Each class counts equally, however many queries it brought.
    shares = [1 / torch.bincount(trial.targets, minlength=len(trial.traits)).clamp_min(1) for trial in contests]
    log_gain, offset = torch.zeros(_N_TRAITS, requires_grad=True), torch.zeros(_N_TRAITS, requires_grad=True)
    cooling = torch.zeros((), requires_grad=True)
    optimiser = torch.optim.LBFGS([log_gain, offset, cooling], max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        losses = [
            cross_entropy(
                _balanced(trial, level, log_gain, offset) * (-cooling * math.log(len(share))).exp(),
                trial.targets,
                share,
            )
            for trial, share in zip(contests, shares, strict=True)
        ]
        prior = log_gain.square().sum() + (offset / _OFFSET_PRIOR_WIDTH).square().sum() + (5 * cooling).square()
        total = torch.stack(losses).mean() + _PRIOR_WEIGHT * prior / n_rows
        total.backward()
        return total.detach()

    optimiser.step(loss)
    return log_gain.detach(), offset.detach(), float(cooling.detach())


def _regress(design: Tensor, values: Tensor) -> Tensor:
    """Least squares, with a little ridge for traits that never occur."""
    design = design.double()
    gram = design.T @ design + 1e-2 * torch.eye(design.shape[1])
    return torch.linalg.solve(gram, design.T @ values.double()).float()
