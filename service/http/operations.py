"""What the routes that compute an answer do, between a validated request and its reply: limits, then the library."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from data_cache.common.cancelling import stop_if_cancelled
from data_cache.common.errors import InputError, blaming, quote
from data_cache.common.vectors import Array
from hallucinator.classifier import Classifier, FitOptions, Prediction
from hallucinator.evidence import Checked, Evidence, Example, check_labels
from hallucinator.model import Model
from hallucinator.plotting import lay_out
from hallucinator.scoring.scores import Scores, score
from service.http import limits
from service.http.replies import jpeg_url
from service.http.schemas import (
    AugmentRequest,
    ClassEvidence,
    ClassifyRequest,
    FitRequest,
    LabelledClass,
    Photos,
    PlotRequest,
    Samples,
    ScoreRequest,
)
from service.http.store import NotFoundError, Store

_QUERIES_AT_ONCE = 2048


@dataclass(frozen=True)
class Operations:
    """Methods may block, so a worker runs them, except for a request that `is_instant`."""

    model: Model
    store: Store

    def base_class(self, label: str) -> dict[str, Any]:
        """What the model knows of one of its own classes."""
        try:
            return {"label": label, "attributes": self.model.attributes_of(label)}
        except InputError as error:
            raise NotFoundError(str(error)) from None

    def embed(self, request: Photos) -> dict[str, Any]:
        """Each photo's vector, and its thumbnail if that is wanted."""
        shots = self.model.encoders.embed_examples(request.images, request.thumbnails)
        small = {"thumbnails": [jpeg_url(each.thumbnail) for each in shots.examples]} if request.thumbnails else {}
        return {"features": shots.features, **small}

    def augment(self, request: AugmentRequest) -> dict[str, Array]:
        """Each class's hallucinated vectors."""
        limits.check_augment(len(request.classes), _n_shots(request.classes), request.n_synthetic, self.model.width)
        return self.model.augment(_evidence(request.classes), request.n_synthetic, request.seed)

    def classify(self, request: ClassifyRequest) -> dict[str, Any]:
        """One prediction a query, and the queries to label next if those are wanted."""
        n_queries, stored = request.queries.count(), self._stored(request.classifier)
        n_classes = len(stored.weights) if stored else self._n_classes(request)
        limits.check_product(limits.MAX_RANKED, queries=n_queries, top_k=min(request.top_k, n_classes))
        classifier = stored or self.fit(request)
        vectors, predictions = self._vectors(request.queries), list[Prediction]()
        for start in range(0, n_queries, _QUERIES_AT_ONCE):
            stop_if_cancelled()
            block = vectors[start : start + _QUERIES_AT_ONCE]
            predictions += classifier.classify(block, request.top_k, request.false_reject_rate)
        picks = {"to_label": classifier.to_label(vectors, request.to_label)} if request.to_label else {}
        return {"predictions": predictions, **picks}

    def is_instant(self, request: ClassifyRequest) -> bool:
        """One vector against a classifier in memory takes less time than handing it to a worker."""
        one_vector = not (request.queries.images or request.to_label) and request.queries.count() == 1
        return one_vector and request.classifier is not None and self.store.is_loaded(request.classifier)

    def score(self, request: ScoreRequest) -> Scores:
        """A stored classifier's score on the classes, or else the cross-validated one of whichever is given."""
        stored, model = self._stored(request.classifier), self.model
        if stored and not request.classes:
            model.require_able_to_update(stored)
            return score(model, stored.evidence, options=stored.options, heap=stored.unlabelled, curve=request.curve)
        limits.check_product(limits.MAX_QUERIES, photos=_n_shots(request.classes))
        self.check_fit(self._n_classes(request), _n_shots(request.classes), request.n_synthetic)
        labelled = model.builder.reader.check(_evidence(request.classes), copies=True)
        options = FitOptions(request.include_base, request.n_synthetic, request.seed, frequencies=request.frequencies)
        heap = model.builder.reader.heap(heap_of(request.unlabelled))
        return score(model, _all_named(labelled), stored, options=options, heap=heap, curve=request.curve)

    def plot(self, request: PlotRequest) -> dict[str, Any]:
        """Real, hallucinated and query features in two dimensions."""
        limits.check_product(limits.MAX_QUERIES, queries=request.queries.count())
        return lay_out(self.model, _evidence(request.classes), self._vectors(request.queries))

    def fit(self, request: FitRequest, *, thumbnails: bool = False) -> Classifier:
        """A classifier of the request's classes."""
        self.check_fit(self._n_classes(request), _n_shots(request.classes), request.n_synthetic)
        return self.model.fit(
            _evidence(request.classes),
            request.include_base,
            request.n_synthetic,
            request.seed,
            unlabelled=heap_of(request.unlabelled),
            frequencies=request.frequencies,
            thumbnails=thumbnails,
        )

    def check_fit(self, classes: int, shots: int, n_synthetic: int | None) -> None:
        """Refuse a fit that would take too long, or too much memory."""
        usual = self.model.fitters.general.recipe.n_synthetic
        own = limits.fit_bytes(len(self.model.base_classes), 0, usual, self.model.width)
        limits.check_fit(
            classes, shots, usual if n_synthetic is None or not usual else n_synthetic, self.model.width, own
        )

    def _stored(self, name: str | None) -> Classifier | None:
        if name is None:
            return None
        stored = self.store.get(name)
        self.model.require_same_backbone(stored.fingerprint, f"classifier {quote(name)}")
        return stored

    def _n_classes(self, request: FitRequest) -> int:
        return len(request.classes) + request.include_base * len(self.model.base_classes)

    def _vectors(self, queries: Samples) -> Array:
        with blaming("queries"):
            return self.model.builder.reader.shots(Evidence(queries.images, queries.features)).features


def evidence_of(given: ClassEvidence) -> Evidence:
    """One class as the library takes it."""
    examples = [Example(each.name, each.thumbnail, each.id) for each in given.examples or ()]
    return Evidence(given.images, given.features, given.attributes, given.description, examples)


def heap_of(given: Samples | None) -> Evidence | None:
    """Unlabelled photos and vectors as the library takes them."""
    return None if given is None else Evidence(given.images, given.features)


def _evidence(classes: Sequence[LabelledClass]) -> dict[str, Evidence]:
    check_labels(each.label for each in classes)
    return {each.label: evidence_of(each) for each in classes}


def _all_named(classes: dict[str, Checked]) -> dict[str, Checked]:
    """A shot with no file name is called by its class and its number there, so that its sender can find it."""
    return {
        label: replace(
            each, examples=tuple(replace(e, name=e.name or f"{label}/{n}") for n, e in enumerate(each.examples))
        )
        for label, each in classes.items()
    }


def _n_shots(classes: Sequence[LabelledClass]) -> int:
    return sum(each.count() for each in classes)
