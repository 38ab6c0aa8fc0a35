"""Saving a classifier over an earlier one without losing what that one had."""

from pathlib import Path

import numpy as np

from data_cache.common.errors import InputError
from data_cache.common.names import canonical
from data_cache.common.replacing import is_most, other_work
from data_cache.common.vectors import distinct
from hallucinator.classifier import Classifier


def earlier_classifier(path: Path | None) -> Classifier | None:
    """The classifier that saving to `path` would replace."""
    if path is None or not path.is_file() or not path.stat().st_size:
        return None
    try:
        return Classifier.load(path)
    except InputError as error:
        raise InputError(f"{error}; delete it or choose another name") from None


def save_without_loss(classifier: Classifier, path: Path, *, overwrite: bool = False) -> None:
    """Save, unless that would replace a classifier that has classes, evidence or training that this one lacks."""
    if not overwrite and (earlier := earlier_classifier(path)):
        if earlier.fingerprint != classifier.fingerprint:
            raise other_work(path, f"a classifier on another backbone, {earlier.fingerprint}", earlier.labels)
        if not _supersedes(classifier, earlier):
            raise other_work(
                path, "a classifier with training, classes or evidence that this one lacks", earlier.labels
            )
    classifier.save(path)


def _supersedes(new: Classifier, old: Classifier) -> bool:
    """Whether `new` has all of `old`'s classes, attributes and descriptions, and most of its shots."""
    if not new.origin.succeeds(old.origin):
        return False
    if not set(map(canonical, old.labels)) <= set(new.labels):
        return False
    if len(old.unlabelled) and not len(new.unlabelled):
        return False
    shared = 0
    for label, was in old.evidence.items():
        now = new.evidence.get(canonical(label))
        if now is None or (was.attributes and not now.attributes) or (was.description and not now.description):
            return False
        shots = np.concatenate([was.features, now.features])
        shared += len(shots) - len(distinct(shots))
    total = sum(len(each.features) for each in old.evidence.values())
    return is_most(shared, total)
