"""What each route does, between a validated request and its reply: limits, then the library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from data_cache.common.cancelling import stop_if_cancelled
from data_cache.common.errors import InputError, blaming, quote
from data_cache.common.names import canonical
from data_cache.common.vectors import Array, as_vectors
from hallucinator.classifier import Classifier, Prediction
from hallucinator.evidence import Evidence, check_labels
from hallucinator.model import Model
from hallucinator.plotting import lay_out
from service.http import limits
from service.http.conditions import Condition, ConditionError
from service.http.schemas import (
    AugmentRequest,
    ClassEvidence,
    ClassifyRequest,
    FitRequest,
    LabelledClass,
    PlotRequest,
    Samples,
)
from service.http.store import NotFoundError, Store

_QUERIES_AT_ONCE = 2048


@dataclass(frozen=True)
class Operations:
    """Methods may block, so a worker runs them, except for a request that `is_instant`."""

    model: Model
    store: Store

    def augment(self, request: AugmentRequest) -> dict[str, Array]:
        """Each class's hallucinated vectors."""
        shots = sum(each.count() for each in request.classes)
        limits.check_augment(len(request.classes), shots, request.n_synthetic, self.model.width)
        return self.model.augment(_evidence(request.classes), request.n_synthetic, request.seed)

    def classify(self, request: ClassifyRequest) -> list[Prediction]:
        """One prediction a query."""
        n_queries = request.queries.count()
        if request.classifier is None:
            stored, n_classes = None, self._n_classes(request)
        else:
            stored = self.store.get(request.classifier)
            self.model.require_same_backbone(stored.fingerprint, f"classifier {quote(request.classifier)}")
            n_classes = len(stored.weights)
        limits.check_product(limits.MAX_RANKED, queries=n_queries, top_k=min(request.top_k, n_classes))
        classifier = stored or self._fit(request)
        vectors, predictions = self._vectors(request.queries), []
        for start in range(0, n_queries, _QUERIES_AT_ONCE):
            stop_if_cancelled()
            block = vectors[start : start + _QUERIES_AT_ONCE]
            predictions += classifier.classify(block, request.top_k, request.false_reject_rate)
        return predictions

    def is_instant(self, request: ClassifyRequest) -> bool:
        """One vector against a classifier in memory takes less time than handing it to a worker."""
        one_vector = not request.queries.images and request.queries.count() == 1
        return one_vector and request.classifier is not None and self.store.is_loaded(request.classifier)

    def plot(self, request: PlotRequest) -> dict[str, Any]:
        """Real, hallucinated and query features in two dimensions."""
        limits.check_product(limits.MAX_QUERIES, queries=request.queries.count())
        return lay_out(self.model, _evidence(request.classes), self._vectors(request.queries))

    def put(self, name: str, request: FitRequest, condition: Condition) -> dict[str, Any]:
        """Fit and store a classifier."""
        self.store.check_put(name, condition)
        return self.describe(name, self.store.put(name, self._fit(request), condition))

    def put_class(self, name: str, label: str, given: ClassEvidence, condition: Condition) -> dict[str, Any]:
        """Add or replace one class."""
        if given.label is not None and canonical(given.label) != canonical(label):
            raise InputError("label: it differs from the label in the URL; leave it out")

        def add(old: Classifier) -> Classifier:
            if condition.only_if_new and canonical(label) in map(canonical, old.labels):
                raise ConditionError(f"If-None-Match: class {quote(label)} already exists; nothing was written")
            others = [each for key, each in old.evidence.items() if canonical(key) != canonical(label)]
            limits.check_product(limits.MAX_CLASSES, classes=len(others) + 1)
            self._check_fit(
                len(old.weights) + 1, given.count() + sum(len(e.features) for e in others), old.options.n_synthetic
            )
            return self.model.update(old, add={label: _one(given)})

        return self.describe(name, self.store.change(name, add, condition.without_only_if_new()))

    def delete_class(self, name: str, label: str, condition: Condition) -> dict[str, Any]:
        """Remove one class."""

        def remove(old: Classifier) -> Classifier:
            if canonical(label) not in map(canonical, old.labels):
                raise NotFoundError(f"classifier {quote(name)} has no class {quote(label)}")
            return self.model.update(old, remove=[label])

        return self.describe(name, self.store.change(name, remove, condition))

    def refit(self, name: str, condition: Condition) -> dict[str, Any]:
        """Fit a stored classifier again from its evidence, with the model that is loaded now."""
        return self.describe(name, self.store.change(name, self.model.update, condition))

    def classes(self, name: str) -> tuple[str, dict[str, Any]]:
        """A stored classifier's revision, and its evidence as a request would give it."""
        revision, classifier = self.store.current(name)
        classes = [{"label": label, **vars(each)} for label, each in classifier.evidence.items()]
        heap = {"unlabelled": {"features": classifier.unlabelled}} if len(classifier.unlabelled) else {}
        return revision, {"classes": classes, **heap}

    def describe(self, name: str, summary: dict[str, Any]) -> dict[str, Any]:
        """A classifier's summary, with whether this model can use it, and whether another model fitted it."""
        usable, model = summary["fingerprint"] == self.model.encoders.source.fingerprint, summary.get("model")
        stale = model["id"] != self.model.origin.id if model else None
        return {"name": name, "usable": usable, "stale": stale, **summary, "model": model}

    def _fit(self, request: FitRequest) -> Classifier:
        self._check_fit(self._n_classes(request), sum(each.count() for each in request.classes), request.n_synthetic)
        heap = request.unlabelled and Evidence(request.unlabelled.images, request.unlabelled.features)
        evidence = _evidence(request.classes)
        return self.model.fit(evidence, request.include_base, request.n_synthetic, request.seed, unlabelled=heap)

    def _n_classes(self, request: FitRequest) -> int:
        return len(request.classes) + request.include_base * len(self.model.base_classes)

    def _check_fit(self, classes: int, shots: int, n_synthetic: int | None) -> None:
        usual = self.model.fitters.general.recipe.n_synthetic
        own = limits.fit_bytes(len(self.model.base_classes), 0, usual, self.model.width)
        limits.check_fit(
            classes, shots, usual if n_synthetic is None or not usual else n_synthetic, self.model.width, own
        )

    def _vectors(self, queries: Samples) -> Array:
        with blaming("queries"):
            parts = [as_vectors(queries.features, self.model.width)] if queries.features else []
            parts += [self.model.embed(queries.images)] if queries.images else []
        return np.concatenate([np.empty((0, self.model.width), np.float32), *parts])


def _evidence(classes: Sequence[LabelledClass]) -> dict[str, Evidence]:
    check_labels(each.label for each in classes)
    return {each.label: _one(each) for each in classes}


def _one(given: ClassEvidence) -> Evidence:
    return Evidence(given.images, given.features, given.attributes, given.description)
