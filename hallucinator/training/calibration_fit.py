"""Fitting a `Calibration` to validation trials."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hallucinator.core.base_classes import BASE_LOG_ODDS
from hallucinator.core.metrics import best_seen_offset
from hallucinator.core.novelty import RATES
from hallucinator.fitting.calibration import IS_BASE, Calibration, in_context
from hallucinator.training.calibration_episodes import Trial

_PRIOR_WEIGHT = 0.2  # Against one validation row's loss; it keeps a small or easy set from extremes.
_OFFSET_PRIOR_WIDTH = 5.0
_ENOUGH_WINS = 300
_RIDGE = 1e-3


def calibrate(trials: list[Trial], n_rows: int) -> Calibration:
    """Fit gains and offsets, shift base classes to balance old and new accuracy, then fit temperature and `unknown`.

    `n_rows` is how many different validation rows the trials were drawn from.
    """
    level = float(torch.cat([trial.logits.gather(1, trial.targets[:, None]) for trial in trials]).mean())
    most_ways = max(len(trial.traits) for trial in trials)
    designs = [in_context(trial.traits, most_ways) for trial in trials]
    contexts = torch.stack([design.mean(0) for design in designs])
    log_gain, offset, log_temperature = (
        torch.zeros(size, requires_grad=True) for size in (*[trials[0].traits.shape[1]] * 2, contexts.shape[1])
    )

    def balanced(trial: Trial) -> Tensor:
        return (trial.traits @ log_gain).exp() * (trial.logits - level) + trial.traits @ offset

    def loss() -> Tensor:
        temperatures = (contexts @ log_temperature).exp()
        losses = [
            cross_entropy(balanced(trial) / temperature, trial.targets, trial.class_weights)
            for trial, temperature in zip(trials, temperatures, strict=True)
            if len(trial.traits) > 1
        ]
        prior = torch.cat([log_gain, offset / _OFFSET_PRIOR_WIDTH, log_temperature]).square().sum()
        return torch.stack(losses).mean() + _PRIOR_WEIGHT * prior / n_rows

    _minimise(loss, [log_gain, offset, log_temperature])
    protection = 0.0
    if fullest := [trial for trial in trials if trial.is_generalised]:
        # Zero-shot classes get the offset with the best H. Classes from photos get likelihood's, and the prior odds.
        shift = best_seen_offset([(balanced(t), t.targets, t.traits[:, IS_BASE] > 0) for t in fullest])
        temperatures = (contexts @ log_temperature).exp()[[trial.is_generalised for trial in trials]]
        protection = BASE_LOG_ODDS * float(temperatures.mean()) - shift
        offset[IS_BASE] += shift
        _minimise(loss, [log_temperature])
    winning = _winning_logits([replace(trial, logits=balanced(trial)) for trial in trials], designs)
    return Calibration(level, most_ways, log_gain, offset, log_temperature, *winning, protection)


def _minimise(loss: Callable[[], Tensor], parameters: list[Tensor]) -> None:
    optimiser = torch.optim.LBFGS(
        [each.requires_grad_() for each in parameters], max_iter=50, line_search_fn="strong_wolfe"
    )

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        (value := loss()).backward()
        return value.detach()

    optimiser.step(evaluate)
    for each in parameters:
        each.requires_grad_(False)


def _winning_logits(trials: list[Trial], designs: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """`typical`, `log_width` and `thresholds`, from the logits that each kind of class wins with in each trial."""
    rows, groups, shares = [], [], []
    for trial, design in zip(trials, designs, strict=True):
        kinds, kind_of = design.unique(dim=0, return_inverse=True)
        logits, winners = trial.logits.max(1)
        for kind in kind_of[winners].unique():
            rows.append(kinds[kind])
            groups.append(logits[kind_of[winners] == kind])
            shares.append(len(groups[-1]) / len(logits))
    design = torch.stack(rows)
    trust = torch.tensor(shares).square() * torch.tensor([min(1, len(group) / _ENOUGH_WINS) for group in groups])
    low, middle = torch.stack([group.quantile(torch.tensor([0.05, 0.5])) for group in groups]).T
    widths = middle - low
    typical = _regress(design, middle, trust)
    log_width = _regress(design, widths.clamp_min(0.2 * widths.mean() + 1e-6).log(), trust)
    distances = [(group - row @ typical) / (row @ log_width).exp() for group, row in zip(groups, design, strict=True)]
    return typical, log_width, torch.cat(distances).quantile(torch.tensor(RATES))


def _regress(design: Tensor, values: Tensor, weights: Tensor) -> Tensor:
    """Weighted least squares, with a little ridge for contexts that never occur."""
    weighted = (design * weights[:, None]).double().T
    gram = weighted @ design.double() + _RIDGE * weights.mean() * torch.eye(design.shape[1])
    return torch.linalg.solve(gram, weighted @ values.double()).float()
