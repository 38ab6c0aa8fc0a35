"""Building one classifier, or one set of synthetic features, from checked evidence."""

import logging
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from data_cache.common.errors import InputError, listing
from data_cache.common.names import canonical, loose
from data_cache.common.vectors import Array
from hallucinator.classifier import Classifier, FitOptions, Origin
from hallucinator.core.base_classes import BASE_LOG_ODDS
from hallucinator.core.novelty import Novelty, Resemblance
from hallucinator.core.support import Support
from hallucinator.evidence import Checked
from hallucinator.fitting.calibration import protected, traits
from hallucinator.fitting.fitter import Fitter
from hallucinator.fitting.fitters import Fitters
from hallucinator.fitting.frequencies import checked_shares, weighed
from hallucinator.fitting.reading import EvidenceReader
from hallucinator.fitting.unlabelled.refining import refined

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Builder:
    """A model's fitters, with its way of reading evidence."""

    fitters: Fitters
    reader: EvidenceReader

    @torch.inference_mode()
    def classifier(
        self,
        evidence: Mapping[str, Checked],
        heap: Array,
        options: FitOptions,
        fingerprint: str,
        origin: Origin,
        frequencies: Mapping[str, float] | None = None,
    ) -> Classifier:
        """Base classes come first, and evidence under one of their labels is added to it.

        `frequencies` are a user's, which replace those in `options`.
        """
        fitter = self.fitter_for(evidence, include_base=options.include_base)
        labels, support = self.episode(fitter, evidence, options)
        _warn_of_near_misses(labels, int(support.is_base.sum()))
        if frequencies is not None:
            options = replace(options, frequencies=checked_shares(frequencies, labels) or None)
        elif options.frequencies:
            shares = {label: options.frequencies[label] for label in labels if label in options.frequencies}
            options = replace(options, frequencies=shares or None)
        all_real = support.counts.all() and not support.is_base.any()
        if options.n_synthetic == 0 and fitter.recipe.n_synthetic and not all_real:
            raise InputError("n_synthetic is 0, but base classes and classes without photos need synthetic features")

        weights, bias = (tensor[0] for tensor in fitter.fit(support, options.n_synthetic, options.seed))
        temperature, novelty = 1.0, None
        if fitter.calibration is not None:
            temperature, typical, width = fitter.calibration.confidence(support)
            novelty = Novelty(typical, width, fitter.calibration.thresholds)
        resemblance = fitter.recipe.resemblance(support) or self._screen(evidence, options)
        head = (fitter.recipe.space, weights, bias, temperature)
        first = Classifier(tuple(labels), *head, novelty, resemblance, evidence, heap, options, fingerprint, origin)
        best = refined(first, support, fitter.recipe.gains(support)[0]) if len(heap) else first
        return weighed(best, BASE_LOG_ODDS * protected(traits(support))) if options.frequencies else best

    def features(self, evidence: Mapping[str, Checked], n: int, seed: int) -> dict[str, Array]:
        """Synthetic vectors, scaled to the mean length of the class's shots, or of the base rows if it has none."""
        fitter = self.fitter_for(evidence)
        seeds = [zlib.crc32(f"{seed} {label}".encode()) for label in evidence]
        features = fitter.recipe.augment(self.reader.support(evidence, fitter.recipe.space), n, seeds)[0]
        usual = fitter.base.length if fitter.base else 1.0
        lengths = [np.linalg.norm(e.features, axis=1).mean() if len(e.features) else usual for e in evidence.values()]
        wanted = torch.tensor(lengths, dtype=torch.float32)[:, None, None]
        features.mul_(wanted / features.norm(dim=-1, keepdim=True).clamp_min(1e-20))
        return dict(zip(evidence, features.numpy(), strict=True))

    def fitter_for(self, evidence: Mapping[str, Checked], *, include_base: bool = False) -> Fitter:
        """The fitter that serves this evidence."""
        attributes = any(each.attributes for each in evidence.values())
        descriptions = any(each.description for each in evidence.values())
        if descriptions and self.fitters.for_words:
            if attributes:
                raise InputError("this model cannot mix attributes with descriptions; train it on both, or give one")
            return self.fitters.for_words
        return self.fitters.pick(include_base=include_base, semantics=attributes or descriptions)

    def episode(
        self, fitter: Fitter, evidence: Mapping[str, Checked], options: FitOptions
    ) -> tuple[list[str], Support]:
        """The classifier's labels, and its support in the fitter's space."""
        labels, support = list(evidence), self.reader.support(evidence, fitter.recipe.space)
        if options.include_base:
            if (base := fitter.base) is None:
                raise InputError(
                    "include_base needs a model with classes of its own; make one with `hallucinate build`"
                )
            kept = [number for number, name in enumerate(base.names) if canonical(name) not in options.excluded]
            labels = list(dict.fromkeys([*(canonical(base.names[number]) for number in kept), *evidence]))
            columns = {label: column for column, label in enumerate(labels)}
            places = torch.tensor([columns[label] for label in evidence], dtype=torch.int64)
            support = base.joined(torch.tensor(kept, dtype=torch.int64), support, places)
        if not labels:
            raise InputError("a classifier needs at least one class")
        return labels, support

    def _screen(self, evidence: Mapping[str, Checked], options: FitOptions) -> Resemblance | None:
        """The second test for `unknown`. If any class has no photos, photos like the base classes' count as known."""
        if (screen := self.fitters.screen) is None:
            return None
        photos = {label: Checked(each.features) for label, each in evidence.items() if len(each.features)}
        if len(photos) < len(evidence):
            options = replace(options, include_base=True, excluded=())
        return screen.recipe.resemblance(self.episode(screen, photos, options)[1])


def _warn_of_near_misses(labels: list[str], n_base: int) -> None:
    spellings = set(map(loose, labels[:n_base]))
    if alike := [label for label in labels[n_base:] if loose(label) in spellings]:
        log.warning(
            "%s will compete with a base class spelt almost the same; use its label to add to it", listing(alike)
        )
