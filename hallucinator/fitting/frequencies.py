"""Class frequencies: shifting a classifier's odds to how common each class is, by Bayes' rule."""

import math
import numbers
from collections.abc import Collection, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from data_cache.common.errors import InputError, listing, quote
from data_cache.common.names import canonical
from hallucinator.classifier import Classifier

_ROUNDING = 1e-9


def checked_shares(given: Mapping[str, float], labels: Collection[str]) -> dict[str, float]:
    """Shares of one, by label. Numbers for every class may be on any scale, such as counts or percent."""
    if not isinstance(given, Mapping):
        raise InputError("frequencies go in a dict, by label")
    shares = {canonical(str(label)): value for label, value in given.items()}
    if strays := shares.keys() - set(labels):
        raise InputError(f"frequencies: the classifier has no class {listing(sorted(strays))}")
    for label, value in shares.items():
        if not isinstance(value, numbers.Real) or not 1e-30 < value < 1e30:
            raise InputError(f"frequencies: {quote(label)} needs a number above 0, not {value!r}")
    total, others = math.fsum(shares.values()), [label for label in labels if label not in shares]
    if others and total > 1 - _ROUNDING:
        raise InputError(
            f"frequencies: nothing is left for {listing(others)}; give every class, or shares that add up to below 1"
        )
    return {label: float(value) / (1 if others else total) for label, value in shares.items()}


def weighed(classifier: Classifier, assumed: Tensor) -> Classifier:
    """The classifier with the frequencies in its options, in place of the log-odds that its fit `assumed`.

    Classes with no frequency share what is left. If nothing is, each is as common as the rarest that has one.
    """
    shares, labels = classifier.options.frequencies, classifier.labels
    if not shares:
        return classifier
    left = 1 - math.fsum(shares.values())
    usual = left / max(1, len(labels) - len(shares)) if left > _ROUNDING else min(shares.values())
    odds = torch.tensor([math.log(shares.get(label, usual)) for label in labels]) - assumed
    shift = (odds - odds.mean()) * classifier.temperature
    return replace(classifier, bias=classifier.bias + shift, shift=shift)
