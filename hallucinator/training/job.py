"""`train`: choose settings and calibrate on validation classes, then refit on the base classes."""

import hashlib
import logging
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from data_cache.cache.contents import Cache
from data_cache.cache.hdf5 import read_cache
from data_cache.common.bundle import check_folder_target, read_manifest
from data_cache.common.devices import pick_device
from data_cache.common.errors import InputError
from hallucinator.core.base_classes import Base
from hallucinator.core.dataset import Dataset
from hallucinator.core.labelled import LabelledSet
from hallucinator.core.support import ATTRIBUTES, DESCRIPTIONS
from hallucinator.evaluation.scores import Protocol, score
from hallucinator.fitting.calibration import Calibration
from hallucinator.fitting.fitter import Fitter, Generators
from hallucinator.model import Encoders, Model
from hallucinator.options import DEFAULT_TEXT_MODEL, FitOn
from hallucinator.recipes import paper
from hallucinator.recipes.paper import PaperSettings
from hallucinator.recipes.tuned import training
from hallucinator.recipes.tuned.choosing import choose
from hallucinator.recipes.tuned.settings import TunedSettings
from hallucinator.training.calibration_episodes import run_trials
from hallucinator.training.calibration_fit import calibrate

log = logging.getLogger(__name__)

Recipe = TunedSettings | PaperSettings


@dataclass(frozen=True)
class TrainOptions:
    """`fit_on` None is `train+val` with a given split and `all` with a seeded one."""

    recipe: Recipe = field(default_factory=TunedSettings)
    fit_on: FitOn | None = None
    samples_per_class: int | None = None
    text_model: str = DEFAULT_TEXT_MODEL
    seed: int = 0


def train_to(
    cache_path: Path, output: Path, options: TrainOptions, device: str = "auto", *, if_changed: bool = False
) -> None:
    """Train from a file to a folder, where an earlier model stays whole until the new one is."""
    check_folder_target(output, "model")
    cache = read_cache(cache_path)
    with cache_path.open("rb") as file:
        job = hashlib.file_digest(file, "sha256")
    job.update(repr((options, version("feature-hallucinator"))).encode())
    if (
        if_changed
        and (output / "model.json").exists()
        and read_manifest(output, "model")["card"].get("job") == job.hexdigest()
    ):
        log.info("%s is up to date", output)
        return
    model = train(cache, options, device)
    replace(model, card={**model.card, "job": job.hexdigest()}).save(output)


def train(cache: Cache, options: TrainOptions, device: str = "auto") -> Model:
    """A model of the cache. Test classes and held-out rows have no say in any choice."""
    target = pick_device(device)
    encoders = Encoders(cache.source, options.text_model if cache.index.descriptions else None, device)
    data = _trainable(Dataset.of(cache, encoders.embed_text, target, options.samples_per_class, options.seed))
    if DESCRIPTIONS not in data.semantics:
        encoders = Encoders(cache.source, None, device)
    schema = cache.index.attributes.schema if cache.index.attributes and ATTRIBUTES in data.semantics else None
    fit_on = options.fit_on or ("train+val" if cache.index.split_given else "all")

    with torch.random.fork_rng([target] if target.type == "cuda" else []):
        torch.manual_seed(options.seed)
        recipe, scores = options.recipe, dict[str, float]()
        generators: Generators
        if isinstance(recipe, TunedSettings):
            generators, scores = choose(data.tuning, data.validation, recipe, options.seed)
            recipe = generators.settings
        else:
            generators = paper.fit(data.tuning, recipe)
        calibration = _calibrate(generators, data)
        card: dict[str, Any] = {
            "recipe": "tuned" if isinstance(recipe, TunedSettings) else "paper",
            "fit_on": fit_on,
            "samples_per_class": options.samples_per_class,
            "seed": options.seed,
            "data": cache.index.digest(),
            "validation": {stage: round(100 * value, 2) for stage, value in scores.items()},
        }
        if fit_on == "all" and data.can_test([]):
            log.info("Scoring the test classes before they join the base classes")
            fitter = _refit(data.base("train+val"), recipe, calibration)
            card["test"] = score(fitter, data, "train+val", Protocol(seed=options.seed), figures=True)
        return Model(_refit(data.base(fit_on), recipe, calibration).to("cpu"), encoders, schema, card)


def _trainable(data: Dataset) -> Dataset:
    """Refuse too few classes or photos, and drop a kind of semantics that too few classes have."""
    index = data.cache.index
    n_train, n_val = len(index.classes("train")), len(index.classes("val"))
    if min(n_train, n_val) < 2:
        raise InputError(
            f"training needs at least 2 training and 2 validation classes, and there are {n_train} and {n_val}; "
            "with fewer than 4 classes use `hallucinate classify --examples`, which needs no training"
        )
    for name, labelled in (("training", data.tuning), ("validation", data.validation)):
        if not labelled.usual_shots([1]):
            raise InputError(
                f"training needs at least 2 photos in most {name} classes, and {int((labelled.counts > 1).sum())} of "
                f"{len(labelled.names)} have as many; add photos, or use `hallucinate classify --examples`"
            )
    groups = (data.tuning, data.validation)
    kinds = [kind for kind in data.semantics if all(len(labelled.having([kind], 2).names) >= 2 for labelled in groups)]
    for kind in sorted(data.semantics.keys() - kinds):
        log.warning("Leaving out %s: at least 2 training and 2 validation classes must have them", kind)
    if not kinds:
        log.warning("With no attributes or descriptions, only the few-shot generator is trained")
    return data if len(kinds) == len(data.semantics) else data.keeping(kinds)


def _calibrate(generators: Generators, data: Dataset) -> Calibration:
    space = generators.space
    seen, unseen = data.seen_validation.mapped(space), data.validation.mapped(space)
    trials = run_trials(Fitter(generators), Base.of(data.tuning, space), seen, unseen, data.seed)
    if not all(trial.logits.isfinite().all() for trial in trials):
        raise InputError("training diverged on these vectors; use --recipe tuned")
    return calibrate(trials, len(unseen.features)).to(data.device)


def _refit(base: LabelledSet, recipe: Recipe, calibration: Calibration) -> Fitter:
    log.info("Fitting on %d base classes", len(base.names))
    generators = training.fit(base, recipe) if isinstance(recipe, TunedSettings) else paper.fit(base, recipe)
    return Fitter(generators, Base.of(base, generators.space), calibration)
