"""Scoring on a folder of sorted photos."""

import logging
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

from extractor.photos.folders import PhotoFolder
from hallucinator.classifier import FitOptions
from hallucinator.evidence import Evidence
from hallucinator.labelling.embedding import embed_classes, thumbnails_of
from hallucinator.labelling.teaching import Loading, Sources, classifier_from
from hallucinator.scoring.scores import Scores, score

log = logging.getLogger(__name__)


def score_folder(folder: PhotoFolder, taught: Sources, loading: Loading, report: Path | None) -> Scores:
    """Score a classifier on the folder. With none, the folder teaches one itself, and is scored on what that omits.

    Where the folder has a test part, only that is scored. Otherwise it is cross-validated.
    """
    seed, training_part = taught.seed, _part(folder, held_out=False)
    if taught.saved or taught.has_evidence or taught.include_base:
        model, classifier = classifier_from(taught, loading)
    else:
        model, classifier = loading.suited_to(folder).model(), None
    # A training part that lacks some classes, such as one of good parts alone, cannot teach for the test part.
    if any(folder.held_out) and (classifier or set(training_part.classes) == set(folder.classes)):
        log.info("Scoring the test part of %s", folder.root)
        if classifier is None:
            shots = embed_classes(model, training_part)
            classifier = model.fit(
                {label: Evidence(features=each.features) for label, each in shots.items()}, seed=seed
            )
        folder = _part(folder, held_out=True)
    options = FitOptions(seed=seed)
    scores = score(model, embed_classes(model, folder), classifier, options=options, curve=report is not None)
    if report is not None:
        from hallucinator.scoring.report import write_report  # Brings matplotlib.

        write_report(report, scores, partial(thumbnails_of, model))
    return scores


def _part(folder: PhotoFolder, *, held_out: bool) -> PhotoFolder:
    kept = [each == held_out for each in folder.held_out]
    paths, classes = list(compress(folder.paths, kept)), list(compress(folder.classes, kept))
    return replace(folder, paths=paths, classes=classes, held_out=[held_out] * len(paths))
