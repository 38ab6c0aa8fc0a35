"""Changing a classifier: whether a model may refit it, and what outlives the change."""

from collections.abc import Collection
from dataclasses import replace

from data_cache.common.errors import InputError, MismatchError, listing
from data_cache.common.names import canonical
from hallucinator.classifier import Classifier, FitOptions, Origin
from hallucinator.core.base_classes import Base
from hallucinator.evidence import Checked
from hallucinator.fitting.reading import EvidenceReader, without_copies


def require_suitable_model(classifier: Classifier, model: Origin, reader: EvidenceReader) -> None:
    """Refuse a refit that would lose what the classifier has.

    A classifier from a trained model needs that model or a retrained one, which is one with mostly the same base
    classes. And the model must be able to use all of the classifier's evidence.
    """
    needed = classifier.origin
    if not model.succeeds(needed):
        raise MismatchError(f"the classifier needs {needed}, but this is {model}; load that model (--model)")
    try:
        reader.semantics(classifier.evidence)
    except InputError as error:
        raise MismatchError(f"the classifier needs {needed}, as this one cannot use its evidence: {error}") from None


def carry_over(
    classifier: Classifier, base_classes: Base | None, added: Collection[str], removed: Collection[str]
) -> tuple[dict[str, Checked], FitOptions]:
    """The evidence and options that are left when classes are removed, and then others added.

    A base class that a retrained model no longer has lives on as one vector, the most typical of it.
    """
    labels, gone = list(map(canonical, classifier.labels)), {canonical(str(label)) for label in removed}
    if absent := gone - set(labels):
        raise InputError(f"the classifier has no class {listing(sorted(absent))}")
    if both := gone & set(added):
        raise InputError(f"{listing(sorted(both))} is both added and removed; do one or the other")
    base = set(map(canonical, base_classes.names if base_classes else ()))
    evidence = {canonical(label): without_copies(each) for label, each in classifier.evidence.items()}
    accounted = gone | evidence.keys() | base
    if orphans := [column for column, label in enumerate(labels) if label not in accounted]:
        vectors = classifier.typical_vectors(orphans) * (base_classes.length if base_classes else 1)
        evidence |= {labels[column]: Checked(vector[None]) for column, vector in zip(orphans, vectors, strict=True)}
    excluded = (set(classifier.options.excluded) - set(added)) | (gone & base)
    kept = {label: each for label, each in evidence.items() if label not in gone}
    return kept, replace(classifier.options, excluded=tuple(sorted(excluded)))
