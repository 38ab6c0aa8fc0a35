"""Which labels may be wrong: Bayes' rule, with the share of wrong labels estimated from the photos themselves."""

from dataclasses import replace

import numpy as np

from data_cache.common.vectors import Array
from hallucinator.classifier import Classifier
from hallucinator.scoring.answers import Answers
from hallucinator.scoring.folds import Folds
from hallucinator.scoring.results import Finding

_SUSPECT = 0.15  # A photo is quickly checked, and a wrong label that is missed stays for good.
_SHARPNESSES = np.geomspace(0.5, 4, 13)
_SHARPNESS_DEVIATION = 0.3  # Of its logarithm. Logits are calibrated, but wrong labels among the shots blunt them.
_ERROR_RATES = np.geomspace(0.002, 0.3, 20)
_PRIOR_WRONG, _PRIOR_RIGHT = 1, 25  # As if so many labels had been checked.
_MOST_TO_ESTIMATE = 2000
_MOST_TO_REFIT = 4000


def suspects(answers: Answers) -> list[Finding]:
    """The photos whose label is worth checking, the likeliest first."""
    chances, rivals = doubts(answers)
    places = np.flatnonzero(chances > _SUSPECT)
    return answers.findings(places, rivals[places], chances[places])


def second_look(folds: Folds, first: Answers) -> Answers:
    """The answers again, from classifiers that were not taught the photos that look wrong at first."""
    doubted = np.zeros_like(folds.usable)
    doubted[first.numbers] = doubts(first)[0] > _SUSPECT
    if not doubted.any() or len(first.numbers) > _MOST_TO_REFIT:
        return first
    owners = folds.rows.owners
    return folds.answers(
        [taught & ~(doubted & np.isin(owners, owners[taught & ~doubted])) for taught in folds.lessons()]
    )


def pooled(answers: Answers, other: Answers, classifier: Classifier) -> Answers:
    """The classifier's `answers` mixed with cross-validated ones. Each counts by the photos that it was taught."""
    columns, theirs = {label: column for column, label in enumerate(answers.labels)}, np.unique(other.truth)
    labels = [other.labels[column] for column in theirs]
    shots = [len(classifier.evidence[label].features) for label in labels if label in classifier.evidence]
    taught = np.median(np.bincount(other.truth)[theirs]) - 1
    share = taught / (taught + max(1, np.median(shots))) if shots else 0.5  # Base classes keep no shots.
    cells = np.ix_(np.searchsorted(answers.numbers, other.numbers), np.array([columns[label] for label in labels]))
    logits, opinion = answers.logits.copy(), other.logits[:, theirs]
    opinion = opinion + (logits[cells].max(1) - opinion.max(1))[:, None]
    logits[cells] += share * (opinion - logits[cells])
    return replace(answers, logits=logits)


def doubts(answers: Answers) -> tuple[Array, Array]:
    """For each photo, the probability that its label is wrong, and the column of the likeliest other class.

    A label is taken to be swapped at some rate, whatever its photo shows. That rate and the logits' sharpness are
    those that best explain the labels as given.
    """
    logits, truth = answers.logits, answers.truth
    if logits.shape[1] < 2:
        return np.zeros(len(truth)), truth
    shares = np.bincount(truth, minlength=logits.shape[1]) + 1.0
    shares /= shares.sum()
    some, rates = slice(None, None, 1 + len(truth) // _MOST_TO_ESTIMATE), _ERROR_RATES[:, None]
    fits = []
    for sharpness in _SHARPNESSES:
        kept, swapped = _chances(sharpness * logits[some], truth[some], shares)
        fits.append(np.log((1 - rates) * kept + rates * swapped).sum(1))
    prior = _PRIOR_WRONG * np.log(_ERROR_RATES) + _PRIOR_RIGHT * np.log1p(-_ERROR_RATES)
    posterior = np.array(fits) + prior - (np.log(_SHARPNESSES)[:, None] / _SHARPNESS_DEVIATION) ** 2 / 2
    row, column = np.unravel_index(posterior.argmax(), posterior.shape)
    (kept, swapped), rate = _chances(_SHARPNESSES[row] * logits, truth, shares), _ERROR_RATES[column]
    rivals = np.where(np.arange(logits.shape[1]) == truth[:, None], -np.inf, logits).argmax(1)
    return np.where(answers.hits, 0, rate * swapped / ((1 - rate) * kept + rate * swapped)), rivals


def _chances(logits: Array, truth: Array, shares: Array) -> tuple[Array, Array]:
    """The chance of each photo's label if it was kept, and if it was swapped, where classes have these `shares`."""
    chances = np.exp(logits - logits.max(1, keepdims=True)) * shares
    chances /= chances.sum(1, keepdims=True)
    places = np.arange(len(truth))
    kept = chances[places, truth]
    chances[places, truth] = 0
    return kept, chances @ (1 / (1 - shares)) * shares[truth]
