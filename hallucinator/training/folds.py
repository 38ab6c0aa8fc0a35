"""Dividing a cache's classes into folds, so that each class takes its turn as a validation class."""

import math
from dataclasses import replace

import numpy as np

from hallucinator.core.dataset import MOST_VALIDATION_CLASSES, Dataset
from hallucinator.options import FitOn

_MOST_FOLDS = 5
_ENOUGH_GIVEN_CLASSES = 10
_ENOUGH_ROWS, _FEWEST_CLASSES = 6000, 20


def cross_fitting_folds(data: Dataset, fit_on: FitOn) -> list[Dataset]:
    """The same data under several splits. It is empty if fewer than four classes have two rows.

    A split that the user gave is kept if it has validation classes enough, and its test classes never take part.
    Nor do drawn test classes, unless the model is to be fitted on them anyway. A large cache needs only some folds.
    """
    index = data.cache.index
    if index.split_given and len(index.classes("val")) >= _ENOUGH_GIVEN_CLASSES and len(index.classes("train")) >= 2:
        return [data]
    classes = index.classes("train", "val", *["test"] * (fit_on == "all" and not index.split_given))
    counts = np.bincount(index.labels[~index.holdout], minlength=len(index.class_names))
    scorable = np.random.default_rng(data.seed).permutation(classes[counts[classes] >= 2])
    if (n_folds := min(_MOST_FOLDS, len(scorable) // 2)) < 2:
        return []
    rows = counts[scorable].clip(max=data.samples_per_class).sum()
    needed = min(MOST_VALIDATION_CLASSES / len(scorable), max(_FEWEST_CLASSES / len(scorable), _ENOUGH_ROWS / rows))
    folds = []
    for number, validation in enumerate(np.array_split(scorable, n_folds)[: math.ceil(needed * n_folds)]):
        split = np.full(len(index.class_names), "test", "<U5")
        split[classes], split[validation] = "train", "val"
        cache = replace(data.cache, index=replace(index, class_split=split.tolist()))
        folds.append(replace(data, cache=cache, fold=number))
    return folds
