"""What each route does, between a validated request and its reply: limits, then the library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from data_cache.common.errors import InputError, blaming, quote
from data_cache.common.names import canonical
from data_cache.common.vectors import Array, as_vectors
from hallucinator.classifier import Classifier, Prediction
from hallucinator.evidence import Evidence, check_labels
from hallucinator.model import Model
from hallucinator.plotting import lay_out
from service.http import limits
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


@dataclass(frozen=True)
class Operations:
    """Methods may block, so a worker runs them, except for a request that `is_instant`."""

    model: Model
    store: Store

    def augment(self, request: AugmentRequest, *, as_json: bool) -> dict[str, Array]:
        """Each class's hallucinated vectors."""
        most, advice = (
            (limits.MAX_JSON_VALUES, "ask for fewer, or for .npz") if as_json else (limits.MAX_VALUES, "ask for fewer")
        )
        limits.check_product(
            most, advice, classes=len(request.classes), n_synthetic=request.n_synthetic, values=self.model.width
        )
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
        limits.check_product(limits.MAX_VALUES, queries=n_queries, classes=n_classes)
        limits.check_product(limits.MAX_RANKED, queries=n_queries, top_k=min(request.top_k, n_classes))
        classifier = stored or self._fit(request, request.queries)
        return classifier.classify(self._vectors(request.queries), request.top_k, request.false_reject_rate)

    def is_instant(self, request: ClassifyRequest) -> bool:
        """One vector against a classifier in memory takes less time than handing it to a worker."""
        one_vector = not request.queries.images and request.queries.count() == 1
        return one_vector and request.classifier is not None and self.store.is_loaded(request.classifier)

    def plot(self, request: PlotRequest) -> dict[str, Any]:
        """Real, hallucinated and query features in one plane."""
        limits.check_product(limits.MAX_QUERIES, queries=request.queries.count())
        return lay_out(self.model, _evidence(request.classes, request.queries), self._vectors(request.queries))

    def put(self, name: str, request: FitRequest) -> dict[str, Any]:
        """Fit and store a classifier."""
        classifier = self._fit(request)
        self.store.put(name, classifier)
        return self.describe(name, classifier.summary())

    def put_class(self, name: str, label: str, given: ClassEvidence) -> dict[str, Any]:
        """Add or replace one class."""
        if given.label is not None and canonical(given.label) != canonical(label):
            raise InputError("label: it differs from the label in the URL; leave it out")

        def add(old: Classifier) -> Classifier:
            others = [each for key, each in old.evidence.items() if canonical(key) != canonical(label)]
            limits.check_product(limits.MAX_CLASSES, classes=len(others) + 1)
            self._check_fit(
                len(old.weights) + 1, given.count() + sum(len(e.features) for e in others), old.options.n_synthetic
            )
            return self.model.update(old, add={label: _one(given)})

        return self.describe(name, self.store.change(name, add).summary())

    def delete_class(self, name: str, label: str) -> dict[str, Any]:
        """Remove one class."""

        def remove(old: Classifier) -> Classifier:
            if canonical(label) not in map(canonical, old.labels):
                raise NotFoundError(f"classifier {quote(name)} has no class {quote(label)}")
            return self.model.update(old, remove=[label])

        return self.describe(name, self.store.change(name, remove).summary())

    def classes(self, name: str) -> list[dict[str, Any]]:
        """A stored classifier's evidence, as a request would give it."""
        return [{"label": label, **vars(each)} for label, each in self.store.get(name).evidence.items()]

    def describe(self, name: str, summary: dict[str, Any]) -> dict[str, Any]:
        """A classifier's summary, with whether this model can use it."""
        return {"name": name, "usable": summary["fingerprint"] == self.model.encoders.source.fingerprint, **summary}

    def _fit(self, request: FitRequest, *others: Samples) -> Classifier:
        self._check_fit(self._n_classes(request), sum(each.count() for each in request.classes), request.n_synthetic)
        return self.model.fit(
            _evidence(request.classes, *others), request.include_base, request.n_synthetic, request.seed
        )

    def _n_classes(self, request: FitRequest) -> int:
        return len(request.classes) + request.include_base * len(self.model.base_classes)

    def _check_fit(self, classes: int, shots: int, n_synthetic: int | None) -> None:
        usual = self.model.fitter.generators.head.n_synthetic
        limits.check_fit(classes, shots, usual if n_synthetic is None else n_synthetic, self.model.width)

    def _vectors(self, queries: Samples) -> Array:
        with blaming("queries"):
            parts = [as_vectors(queries.features, self.model.width)] if queries.features else []
            parts += [self.model.embed(queries.images)] if queries.images else []
        return np.concatenate([np.empty((0, self.model.width), np.float32), *parts])


def _evidence(classes: Sequence[LabelledClass], *others: Samples) -> dict[str, Evidence]:
    limits.check_product(
        limits.MAX_PHOTOS, "send fewer at a time", photos=sum(len(s.images or []) for s in (*classes, *others))
    )
    check_labels(each.label for each in classes)
    return {each.label: _one(each) for each in classes}


def _one(given: ClassEvidence) -> Evidence:
    return Evidence(given.images, given.features, given.attributes, given.description)
