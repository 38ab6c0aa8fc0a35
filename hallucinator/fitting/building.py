"""Building one classifier, or one set of hallucinations, from checked evidence."""

import logging
import zlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from data_cache.common.errors import InputError, listing
from data_cache.common.names import canonical, loose
from data_cache.common.vectors import Array
from hallucinator.classifier import Classifier, FitOptions
from hallucinator.core.novelty import Novelty
from hallucinator.core.support import Support
from hallucinator.evidence import Checked
from hallucinator.fitting.fitter import Fitter, Generators

log = logging.getLogger(__name__)


@torch.inference_mode()
def build_classifier(
    fitter: Fitter, evidence: Mapping[str, Checked], support: Support, options: FitOptions, fingerprint: str
) -> Classifier:
    """Base classes come first, and evidence under one of their labels is added to it."""
    labels = list(evidence)
    if options.include_base and fitter.base is not None:
        kept = [number for number, name in enumerate(fitter.base.names) if canonical(name) not in options.excluded]
        names = [fitter.base.names[number] for number in kept]
        columns = {canonical(name): column for column, name in enumerate(names)}
        labels = names + [label for label in evidence if canonical(label) not in columns]
        spellings = set(map(loose, names))
        if alike := [label for label in labels[len(names) :] if loose(label) in spellings]:
            log.warning(
                "%s will compete with a base class spelt almost the same; use its label to add to it", listing(alike)
            )
        columns = {canonical(label): column for column, label in enumerate(labels)}
        places = torch.tensor([columns[canonical(label)] for label in evidence], dtype=torch.int64)
        support = fitter.base.joined(torch.tensor(kept, dtype=torch.int64), support, places)
    if not labels:
        raise InputError("a classifier needs at least one class")
    if options.n_synthetic == 0 and (support.is_base.any() or not support.counts.all()):
        raise InputError("n_synthetic is 0, but base classes and classes without photos consist of synthetic features")

    weights, bias = (tensor[0] for tensor in fitter.fit(support, options.n_synthetic, options.seed))
    novelty: Novelty | None
    if fitter.calibration is None:
        temperature, novelty = 1.0, Novelty.from_shots(support, weights)
    else:
        temperature, typical, width = fitter.calibration.confidence(support)
        novelty = Novelty(typical, width, fitter.calibration.thresholds)
    space = fitter.generators.space
    return Classifier(
        tuple(map(str, labels)), space, weights, bias, temperature, novelty, evidence, options, fingerprint
    )


def carry_over(
    classifier: Classifier, fitter: Fitter, added: list[str], removed: list[str]
) -> tuple[dict[str, Checked], FitOptions]:
    """The evidence and options that outlive a change to `classifier`.

    A base class that a retrained model no longer has lives on as the one vector that its weights point at.
    """
    own = {canonical(label) for label in classifier.labels}
    if absent := [label for label in removed if canonical(label) not in own]:
        raise InputError(f"the classifier has no class {listing(absent)}")
    gone = {canonical(label) for label in removed}
    base = {canonical(name) for name in fitter.base.names} if fitter.base else set()
    accounted = gone | {canonical(label) for label in classifier.evidence} | base
    evidence = {label: each for label, each in classifier.evidence.items() if canonical(label) not in gone}
    if orphans := [column for column, label in enumerate(classifier.labels) if canonical(label) not in accounted]:
        vectors = classifier.space.inverse(classifier.weights[orphans]).numpy()
        evidence |= {classifier.labels[column]: Checked(v[None]) for column, v in zip(orphans, vectors, strict=True)}
    excluded = (set(classifier.options.excluded) - {canonical(label) for label in added}) | (gone & base)
    return evidence, replace(classifier.options, excluded=tuple(sorted(excluded)))


def backbone_features(
    unwhitened: Generators, evidence: Mapping[str, Checked], support: Support, usual_length: float, n: int, seed: int
) -> dict[str, Array]:
    """Hallucinations in the backbone's own space, as long as the class's shots or else of the usual length."""
    lengths = [
        np.linalg.norm(e.features, axis=1).mean() if len(e.features) else usual_length for e in evidence.values()
    ]
    seeds = [zlib.crc32(f"{seed} {canonical(label)}".encode()) for label in evidence]
    features = unwhitened.space.uncentred(unwhitened.hallucinate(support, n, seeds).features[0])
    features.mul_(
        torch.tensor(lengths, dtype=torch.float32)[:, None, None] / features.norm(dim=-1, keepdim=True).clamp_min(1e-20)
    )
    return dict(zip(evidence, features.numpy(), strict=True))
