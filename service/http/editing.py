"""What the routes under /classifiers do: storing, showing and changing a named classifier."""

import threading
from collections.abc import Callable
from typing import Any

from data_cache.common.errors import InputError, quote
from data_cache.common.names import canonical
from hallucinator.classifier import Classifier
from service.http import limits
from service.http.conditions import Condition, ConditionError
from service.http.operations import Operations, evidence_of, heap_of
from service.http.replies import jpeg_url
from service.http.schemas import Amendment, ClassEvidence, StoreRequest
from service.http.store import NotFoundError, Summary


class Editing:
    """Every method that writes returns the classifier's new summary."""

    def __init__(self, operations: Operations) -> None:
        self._operations, self.model, self.store = operations, operations.model, operations.store
        self._exporting = threading.Lock()  # An export holds several copies of the backbone.

    def describe(self, name: str, summary: Summary) -> Summary:
        """A classifier's summary, with whether this model can use it, and whether another model fitted it."""
        usable, model = summary["fingerprint"] == self.model.encoders.source.fingerprint, summary.get("model")
        stale = model["id"] != self.model.origin.id if model else None
        older = {"unlabelled": 0, "frequencies": None, "thumbnails": True}
        return {"name": name, "usable": usable, "stale": stale, **older, **summary, "model": model}

    def classes(self, name: str) -> tuple[str, dict[str, Any]]:
        """A stored classifier's revision, and its evidence as a request would give it."""
        revision, classifier = self.store.current(name)
        classes = [
            {"label": label, **vars(each), "examples": [_shown(vars(example)) for example in each.examples]}
            for label, each in classifier.evidence.items()
        ]
        heap = {"unlabelled": {"features": classifier.unlabelled}} if len(classifier.unlabelled) else {}
        return revision, {"classes": classes, **heap}

    def examples(self, name: str) -> tuple[str, dict[str, Any]]:
        """A stored classifier's revision, and its examples."""
        revision, classifier = self.store.current(name)
        return revision, {"examples": [_shown(dict(example)) for example in classifier.examples()]}

    def onnx_file(self, name: str) -> tuple[str, bytes]:
        """A stored classifier's revision, and its export."""
        revision, classifier = self.store.current(name)
        with self._exporting:
            return revision, self.model.onnx_file(classifier)

    def put(self, name: str, request: StoreRequest, condition: Condition) -> Summary:
        """Fit and store a classifier."""
        self.store.check_put(name, condition)
        classifier = self._operations.fit(request, thumbnails=request.thumbnails)
        return self.describe(name, self.store.put(name, classifier, condition))

    def amend(self, name: str, asked: Amendment, condition: Condition) -> Summary:
        """Rename a classifier, or change its options."""
        options: dict[str, Any] = {"frequencies": asked.frequencies, "thumbnails": asked.thumbnails}
        options["unlabelled"] = heap_of(asked.unlabelled)
        if (asked.name is None) == all(option is None for option in options.values()):
            raise InputError("give either a new name, or any of frequencies, unlabelled and thumbnails")
        if asked.name is not None:
            return self.describe(asked.name, self.store.rename(name, asked.name, condition))
        return self._change(name, lambda old: self.model.update(old, **options), condition)

    def teach(self, name: str, label: str, given: ClassEvidence, condition: Condition, *, join: bool) -> Summary:
        """Give one class this evidence, beside what it has or in place of it."""
        if given.label is not None and canonical(given.label) != canonical(label):
            raise InputError("label: it differs from the label in the URL; leave it out")

        def add(old: Classifier) -> Classifier:
            if condition.only_if_new and _has_class(old, label):
                raise ConditionError(f"If-None-Match: class {quote(label)} already exists; nothing was written")
            self._check_room(old, label, given.count(), join=join)
            evidence = {label: evidence_of(given)}
            return self.model.update(old, extend=evidence) if join else self.model.update(old, add=evidence)

        return self._change(name, add, condition.without_only_if_new())

    def delete_class(self, name: str, label: str, condition: Condition) -> Summary:
        """Remove one class."""

        def remove(old: Classifier) -> Classifier:
            if not _has_class(old, label):
                raise NotFoundError(f"classifier {quote(name)} has no class {quote(label)}")
            return self.model.update(old, remove=[label])

        return self._change(name, remove, condition)

    def move_example(self, name: str, example: str, label: str | None, condition: Condition) -> Summary:
        """Give one example another label, or with None remove it."""

        def move(old: Classifier) -> Classifier:
            if all(each["id"] != example for each in old.examples()):
                raise NotFoundError(f"classifier {quote(name)} has no example {quote(example)}")
            if label is None:
                return self.model.update(old, forget=[example])
            self._check_room(old, label, 1, join=True)
            return self.model.update(old, move={example: label})

        return self._change(name, move, condition)

    def refit(self, name: str, condition: Condition) -> Summary:
        """Fit a stored classifier again from its evidence, with the model that is loaded now."""
        return self._change(name, self.model.update, condition)

    def _change(self, name: str, change: Callable[[Classifier], Classifier], condition: Condition) -> Summary:
        return self.describe(name, self.store.change(name, change, condition))

    def _check_room(self, old: Classifier, label: str, new_shots: int, *, join: bool) -> None:
        shots = {canonical(key): len(each.features) for key, each in old.evidence.items()}
        shots[canonical(label)] = own = new_shots + join * shots.get(canonical(label), 0)
        limits.check_product(limits.MAX_CLASSES, classes=len(shots))
        limits.check_product(limits.MAX_SHOTS, "remove some first", **{"shots in one class": own})
        self._operations.check_fit(len(old.weights) + 1, sum(shots.values()), old.options.n_synthetic)


def _has_class(classifier: Classifier, label: str) -> bool:
    return canonical(label) in map(canonical, classifier.labels)


def _shown(example: dict[str, Any]) -> dict[str, Any]:
    return {**example, "thumbnail": jpeg_url(example["thumbnail"])}
