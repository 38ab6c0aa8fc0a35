"""`evaluate`: every score of a model on a cache's test classes, as plain data."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from data_cache.cache.contents import Cache
from data_cache.common.devices import pick_device
from data_cache.common.errors import InputError
from data_cache.common.progress import track
from hallucinator.core.base_classes import Base
from hallucinator.core.dataset import Dataset
from hallucinator.core.labelled import LabelledSet
from hallucinator.core.support import ATTRIBUTES
from hallucinator.evaluation import few_shot, zero_shot
from hallucinator.evaluation.baselines import Baselines
from hallucinator.evaluation.few_shot import Episodes
from hallucinator.evaluation.figures import accuracy_by_count, embedding
from hallucinator.fitting.fitter import Fitter
from hallucinator.model import Model
from hallucinator.options import FitOn
from hallucinator.recipes.tuned.recipe import Tuned

log = logging.getLogger(__name__)

OURS = "hallucinator"


@dataclass(frozen=True)
class Protocol:
    """The few-shot episodes to draw."""

    episodes: int = 600
    n_way: int = 5
    shots: tuple[int, ...] = (1, 5)
    n_query: int = 15
    seed: int = 0


def can_evaluate(cache: Cache, model: Model) -> bool:
    """Whether `evaluate` has anything to report."""
    return "test" in model.card or Dataset.of(cache, None, pick_device("cpu")).can_test(model.base_classes)


def evaluate(
    cache: Cache, model: Model, protocol: Protocol, device: str = "auto", *, figures: bool = False
) -> dict[str, Any]:
    """Score the test classes that the model was not fitted on, or else give the scores stored before it was."""
    model.require_same_backbone(cache.source.fingerprint, "the cache")
    target, card = pick_device(device), model.card
    embed_text = model.encoders.embed_text if model.encoders.text_model else None
    data = Dataset.of(cache, embed_text, target, card.get("samples_per_class"), card.get("seed", 0))
    if not data.can_test(model.base_classes):
        if "test" not in card:
            raise InputError(
                "the cache has fewer than 2 test classes, of 2 rows or more, that the model was not fitted on"
            )
        log.info("The model has since been fitted on the test classes: these are the scores taken before that")
        if protocol != Protocol(seed=card["seed"]):
            log.warning("Your episode options are not applied; to choose them, train with --fit-on train+val")
        return {**{k: v for k, v in card["test"].items() if figures or k != "figures"}, "stored": True}
    same_columns = cache.index.attributes is not None and cache.index.attributes.schema == model.schema
    if ATTRIBUTES in data.semantics and not same_columns:
        log.warning("The model was not trained on this cache's attribute columns, so they are not scored")
        data = data.keeping(data.semantics.keys() - {ATTRIBUTES})
    fit_on: FitOn = "train" if card["fit_on"] == "train" else "train+val"
    own_data = card["data"] == cache.index.digest()
    if not own_data:
        log.warning("The model was trained on other rows than this cache's, so only its new classes are scored")
    scores = score(model.fitter.to(target), data, fit_on, protocol, figures=figures, own_data=own_data)
    return {**scores, "fit_on": card["fit_on"]}


def score(
    fitter: Fitter, data: Dataset, fit_on: FitOn, protocol: Protocol, *, figures: bool, own_data: bool = True
) -> dict[str, Any]:
    """Baselines are fitted on `fit_on`. They, and held-out rows, count only in the model's `own_data`."""
    if (base := fitter.base) is None:
        raise InputError("a backbone alone has nothing to evaluate; train a model first")
    test = data.test(base.names)
    if not (shots := test.usual_shots(protocol.shots)):
        raise InputError(f"most test classes have too few rows for {min(protocol.shots)} shots and a query")
    baselines = Baselines(data, data.base(fit_on)) if own_data else None
    result: dict[str, Any] = {
        "fingerprint": data.cache.source.fingerprint,
        "recipe": "tuned" if isinstance(fitter.generators, Tuned) else "paper",
        "fit_on": fit_on,
        "base_classes": len(base.names),
        "test_classes": len(test.names),
        "seed": protocol.seed,
        "stored": False,
        "few_shot": [],
        "zero_shot": {},
        "mixed": {},
    }
    for n_shot in track("Few-shot episodes", shots):
        result["few_shot"].append(_few_shot(fitter, base, baselines, test, replace(protocol, shots=(n_shot,))))
    space, seen = fitter.generators.space, data.held_out(base.names if own_data and test.semantics else [])
    seen_in_space = seen.mapped(space)
    for kind in test.semantics:
        if len((told := test.having([kind])).names) < 2:
            continue
        in_space = told.mapped(space)
        methods = {OURS: zero_shot.model_scores(fitter, base, seen_in_space, in_space, kind, protocol.seed)}
        if baselines is not None:
            for name, scorer in (("closed form", baselines.closed_form(kind)), ("ESZSL", baselines.eszsl(kind))):
                methods[name] = zero_shot.baseline_scores(scorer, baselines.base, seen, told, kind)
        result["zero_shot"][kind] = methods
        if seen.names and len((with_queries := in_space.having(rows=2)).names) >= 4:
            result["mixed"][kind] = zero_shot.mixed_scores(
                fitter, base, seen_in_space, with_queries, kind, protocol.seed
            )
    if figures:
        labelled, episodes = _draw(test, replace(protocol, shots=(min(shots),)))
        arguments = (fitter, labelled.mapped(space), episodes, protocol.seed)
        result["figures"] = {
            "n_shot": min(shots),
            "curve": accuracy_by_count(*arguments),
            "embedding": embedding(*arguments),
        }
    return result


def _draw(test: LabelledSet, protocol: Protocol) -> tuple[LabelledSet, Episodes]:
    """From the classes that can supply every query, unless that is fewer than half of them."""
    (n_shot,) = protocol.shots
    full = test.usual_shots([n_shot + protocol.n_query - 1])
    labelled = test.having(rows=n_shot + (protocol.n_query if full else 1))
    return labelled, Episodes.draw(labelled, protocol.episodes, protocol.n_way, n_shot, protocol.n_query, protocol.seed)


def _few_shot(
    fitter: Fitter, base: Base, baselines: Baselines | None, test: LabelledSet, protocol: Protocol
) -> dict[str, Any]:
    raw, episodes = _draw(test, protocol)
    generators = fitter.generators
    labelled, fit = raw.mapped(generators.space), partial(fitter.fit, seed=protocol.seed)
    n_synthetic = generators.head.n_synthetic
    ours = episodes.accuracies(labelled, fit, (), n_synthetic)
    others = {}
    if isinstance(generators, Tuned):
        others["centre alone"] = episodes.accuracies(labelled, generators.centres)
        others["space alone"] = episodes.accuracies(labelled, few_shot.nearest_direction)
    elif baselines is not None:
        others["space alone"] = episodes.accuracies(raw.mapped(baselines.space), few_shot.nearest_direction)
    others["SimpleShot"] = episodes.accuracies(
        raw.mapped(few_shot.simpleshot_space(base.overall_mean)), few_shot.nearest_mean
    )
    others["linear SVM"] = episodes.accuracies(raw, few_shot.svm)
    methods = {
        f"{OURS} + {kind}": few_shot.summarise(episodes.accuracies(labelled, fit, [kind], n_synthetic))
        for kind, told in labelled.semantics.items()
        if told.present.all()
    }
    methods[OURS] = few_shot.summarise(ours)
    methods |= {name: few_shot.summarise(accuracies, ours) for name, accuracies in others.items()}
    count, n_way, n_query = episodes.queries.shape
    return {"n_way": n_way, "n_shot": protocol.shots[0], "n_query": n_query, "episodes": count, "methods": methods}
