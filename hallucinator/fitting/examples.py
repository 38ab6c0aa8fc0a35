"""Correcting a classifier's examples: joining, moving and removing them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from data_cache.common.errors import InputError, listing
from data_cache.common.vectors import copy_groups
from hallucinator.evidence import Checked
from hallucinator.fitting.reading import without_copies

Classes = dict[str, Checked]


def extended(evidence: Classes, more: Mapping[str, Checked]) -> Classes:
    """Each class with `more` joined to it.

    A photo has one class. So one that is given under another label than before is a correction, and leaves its
    earlier class. A class that is known by that one photo alone keeps it too, since the user may have slipped.
    """
    if not more:
        return evidence
    both = [*more.values(), *evidence.values()]
    groups = copy_groups(np.concatenate([each.features for each in both]))
    by_class = [part.tolist() for part in np.split(groups, np.cumsum([len(each.features) for each in both])[:-1])]
    claims = defaultdict(set)
    for label, photos in zip(more, by_class, strict=False):
        for photo in photos:
            claims[photo].add(label)
    kept = {}
    for (label, each), photos in zip(evidence.items(), by_class[len(more) :], strict=True):
        rest = each.only([row for row, photo in enumerate(photos) if label in claims.get(photo, (label,))])
        kept[label] = rest if rest.is_any or label in more or len(photos) > 1 else each
    return _joined(kept, more)


def rearranged(evidence: Classes, labels: Mapping[str, str | None]) -> Classes:
    """With the example of each id moved to its label, or removed for None. A class may be left with no evidence."""
    if not labels:
        return evidence
    if absent := labels.keys() - {example.id for each in evidence.values() for example in each.examples}:
        raise InputError(f"the classifier has no example {listing(sorted(map(str, absent)))}")
    kept, moved = {}, dict[str, Checked]()
    for label, each in evidence.items():
        rows = defaultdict(list)
        for row, example in enumerate(each.examples):
            rows[labels.get(example.id or "", label)].append(row)
        kept[label] = each.only(rows.pop(label, []))
        shots = replace(each, attributes=None, description=None)
        moved = _joined(moved, {to: shots.only(leaving) for to, leaving in rows.items() if to is not None})
    return _joined(kept, moved)


def _joined(evidence: Classes, more: Mapping[str, Checked]) -> Classes:
    return evidence | {
        label: without_copies(evidence[label].joined(each)) if label in evidence else each
        for label, each in more.items()
    }
