"""Zero-shot accuracy, alone and beside the base classes, and classifiers that mix every kind of evidence."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from hallucinator.core.base_classes import Base
from hallucinator.core.labelled import LabelledSet
from hallucinator.core.metrics import harmonic_mean, per_class_accuracy, percent, seen_and_unseen
from hallucinator.core.support import Support
from hallucinator.evaluation.baselines import Scorer, generalised_logits
from hallucinator.fitting.fitter import Fitter

_MIXED_DRAWS, _MIXED_CLASSES = 5, 400  # With many classes, fewer halvings give as steady a mean.


def model_scores(
    fitter: Fitter, base: Base, seen: LabelledSet, test: LabelledSet, kind: str, seed: int
) -> dict[str, float]:
    """Per-class top-1 among the test classes, then with `include_base`. Both groups are in the space."""
    support = test.zero_shot_support(kind)
    scores = {"top1": _accuracy(fitter.logits(support, test.features[None], seed=seed)[0], test.labels)}
    if seen.names:
        queries = torch.cat([seen.features, test.features])
        support = _with_base(base, support)
        targets = torch.cat([seen.places_among(base.names)[seen.labels], len(base.names) + test.labels])
        scores |= _generalised(fitter.logits(support, queries[None], seed=seed)[0], targets, support.is_base)
    return scores


def baseline_scores(
    scorer: Scorer, base: LabelledSet, seen: LabelledSet, test: LabelledSet, kind: str
) -> dict[str, float]:
    """The same figures for a baseline, from backbone vectors."""
    scores = {"top1": _accuracy(scorer(test.features, test.semantics[kind].values)[1], test.labels)}
    if seen.names:
        scores |= _generalised(*generalised_logits(scorer, base, seen, test, kind))
    return scores


def mixed_scores(
    fitter: Fitter, base: Base, seen: LabelledSet, test: LabelledSet, kind: str, seed: int
) -> dict[str, Any]:
    """One classifier of the base classes, half the test classes from one shot, and half from `kind` alone.

    Each group's accuracy is given there and in a classifier of its own, as the mean over several halvings.
    """
    random, n_base, n_test = torch.Generator().manual_seed(seed), len(base.names), len(test.names)
    places = torch.arange(n_test, device=test.counts.device)
    has_shot = places < n_test // 2
    old_targets = seen.places_among(base.names)[seen.labels]
    results: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def accuracy(support: Support, queries: Tensor, targets: Tensor) -> float:
        return _accuracy(fitter.logits(support, queries[None], seed=seed)[0], targets)

    nothing = Support.of(test.features[None, :0], places[:0], {})
    base_alone = accuracy(_with_base(base, nothing), seen.features, old_targets)
    for _ in range(max(1, min(_MIXED_DRAWS, _MIXED_CLASSES // n_test))):
        classes = test.draw_classes(1, n_test, random)
        rows = test.draw_rows(classes, 1, random)
        columns = classes[0].argsort()[test.labels]
        is_query = ~torch.isin(torch.arange(len(columns), device=columns.device), rows[0, has_shot])
        together = _with_base(base, test.support(classes, rows, has_shot.long(), {kind: ~has_shot}))
        logits = fitter.logits(together, torch.cat([seen.features, test.features])[None], seed=seed)[0]
        old, new = logits.split([len(seen.features), len(test.features)])
        results["base"].append((_accuracy(old, old_targets), base_alone))
        for name, group, n_shot, kinds in (("one shot", has_shot, 1, []), (kind, ~has_shot, 0, [kind])):
            own, first = group[columns] & is_query, int(places[group][0])
            alone = test.even_support(classes[:, group], rows[:, group, :n_shot], kinds)
            results[name].append(
                (_accuracy(new[own], n_base + columns[own]), accuracy(alone, test.features[own], columns[own] - first))
            )
    sizes = {"base": n_base, "one shot": n_test // 2, kind: n_test - n_test // 2}
    means = {name: torch.tensor(pairs).mean(0).tolist() for name, pairs in results.items()}
    return {
        name: {"classes": sizes[name], "together": round(a, 2), "alone": round(b, 2)} for name, (a, b) in means.items()
    }


def _with_base(base: Base, support: Support) -> Support:
    return base.joined(torch.arange(len(base.names), device=base.counts.device), support)


def _accuracy(logits: Tensor, targets: Tensor) -> float:
    return percent(per_class_accuracy(logits.argmax(1) == targets, targets))


def _generalised(logits: Tensor, targets: Tensor, is_seen: Tensor) -> dict[str, float]:
    seen, unseen = seen_and_unseen(logits, targets, is_seen, logits.new_zeros(1))
    return {"unseen": percent(unseen), "seen": percent(seen), "H": percent(harmonic_mean(seen, unseen))}
