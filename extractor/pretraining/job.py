"""`pretrain`: a folder of photos to a backbone folder."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
from torch import distributed

from data_cache.cache.contents import Index
from data_cache.cache.indexing import SheetPaths
from data_cache.cache.splits import shuffled_ranks
from data_cache.common.bundle import check_folder_target, earlier_manifest, is_up_to_date, job_id, write_bundle
from data_cache.common.devices import pick_device
from data_cache.common.errors import InputError
from data_cache.common.locking import beside, exclusive
from data_cache.common.replacing import keeps_most_classes, other_work
from data_cache.common.torch_state import own_settings
from data_cache.common.vectors import Array
from extractor.backbones.networks import hash_weights
from extractor.backbones.spec import OWN_BACKBONE, BackboneSpec, Stem
from extractor.options import Framing
from extractor.photos.folders import Layout, scan
from extractor.photos.measuring import stored_depth, stored_ranges
from extractor.photos.preprocessing import Preprocessing
from extractor.pretraining.bank import Bank, fill_bank, usual_size
from extractor.pretraining.checkpoint import Standing
from extractor.pretraining.loop import Examples, Trainer
from extractor.pretraining.recipes import RECIPES, RecipeName

_VALIDATION_ROWS_PER_CLASS = 100


@dataclass(frozen=True)
class PretrainOptions:
    """None takes the recipe's setting, or for `size` the photos' own."""

    recipe: RecipeName = "tuned"
    epochs: int | None = None
    batch_size: int | None = None
    size: int | None = None
    stem: Stem | None = None
    framing: Framing = "crop"
    seed: int = 0


@own_settings(gradients=True)
def pretrain(
    images: Path,
    output: Path,
    options: PretrainOptions,
    split: Path | None = None,
    device: str = "auto",
    *,
    layout: Layout | None = None,
    overwrite: bool = False,
) -> bool:
    """Train on the `train` classes, less their held-out rows, and keep the epoch that is best on `val`.

    Resumes a killed run of the same job. Returns whether this process is the one that answers for the output.
    """
    check_folder_target(output, "backbone")
    folder = scan(images, layout)
    if (earlier := earlier_manifest(output, "backbone")) and not overwrite:
        known = earlier["spec"]["trained_on"]
        if not keeps_most_classes(known, folder.classes):
            raise other_work(output, "a backbone of other classes", known)
    facts = folder.facts(SheetPaths(split=split))
    paths = [images / path for path in folder.paths]
    recipe = RECIPES[options.recipe]
    recipe = replace(recipe, epochs=options.epochs or recipe.epochs, batch_size=options.batch_size or recipe.batch_size)
    size = options.size or usual_size(paths)
    stem = options.stem or recipe.stem_for(size)
    versions = [
        (name, (status := path.stat()).st_size, status.st_mtime_ns)
        for name, path in zip(folder.paths, paths, strict=True)
    ]
    told = [name for name, path in zip(folder.classes, folder.paths, strict=True) if name not in path.split("/")[:2]]
    job = job_id(options, sorted(facts.split.items()), [*versions, *told])  # `told`: classes that no path shows.
    work = beside(output, "work") / job

    with _processes(device) as (target, first), exclusive(output) if first else nullcontext():
        if is_up_to_date(output, "backbone", job):
            return first
        depth = max(map(stored_depth, paths)) or 16
        steps = Preprocessing(
            size, options.framing, bit_depth=depth, mirror=recipe.auxiliary, ranges=stored_ranges(paths)
        )
        if first:
            work.mkdir(parents=True, exist_ok=True)
            fill_bank(work, paths, steps)
        if distributed.is_initialized():
            distributed.barrier()
        bank = Bank(work, size, target)
        rows, index = folder.index(facts, bank.faults, options.seed)
        if len(base := index.classes("train")) < 2:
            raise InputError(f"pretraining needs at least 2 training classes, and {images} has {len(base)}")
        few = shuffled_ranks(index.labels, options.seed) < _VALIDATION_ROWS_PER_CLASS
        train, validation = (
            _examples(rows, index, "train", ~index.holdout),
            _examples(rows, index, "val", few & ~index.holdout),
        )
        with torch.random.fork_rng([target] if target.type == "cuda" else []):
            trainer = Trainer(recipe, stem, steps, bank, train, target, options.seed)
            standing = trainer.run(validation, work / "checkpoint.safetensors")
        if first:
            names = [index.class_names[number] for number in base]
            spec = BackboneSpec(OWN_BACKBONE, hash_weights(standing.best_weights), 512, size, steps, stem, names)
            _write(output, spec, standing, job, options.recipe, validated=len(validation.rows) > 0)
            shutil.rmtree(work.parent)
    return first


def _examples(rows: list[int], index: Index, split: str, wanted: Array) -> Examples:
    chosen = np.isin(index.labels, index.classes(split)) & wanted
    labels = np.unique(index.labels[chosen], return_inverse=True)[1]
    return Examples(torch.from_numpy(np.array(rows)[chosen]), torch.from_numpy(labels))


def _write(output: Path, spec: BackboneSpec, standing: Standing, job: str, recipe: str, *, validated: bool) -> None:
    if not all(tensor.isfinite().all() for tensor in standing.best_weights.values()):
        raise InputError("pretraining diverged; try --recipe paper or a larger --batch-size")
    summary = {
        "fingerprint": spec.fingerprint,
        "recipe": recipe,
        "stem": spec.stem,
        "trained_on": spec.trained_on,
        "best_epoch": standing.best_epoch,
        "validation_one_shot_accuracy": round(100 * standing.best_accuracy, 1) if validated else None,
    }
    weights = {name: tensor.numpy() for name, tensor in standing.best_weights.items()}
    write_bundle(output, "backbone", {"summary": summary, "spec": asdict(spec), "job": job}, weights)


@contextmanager
def _processes(device: str) -> Iterator[tuple[torch.device, bool]]:
    """This process's device, and whether it is the first. Under `torchrun`, join the others."""
    target = pick_device(device)
    if "LOCAL_RANK" not in os.environ:
        yield target, True
        return
    if target.type == "cuda":
        target = pick_device(f"cuda:{os.environ['LOCAL_RANK']}")
    # The others wait while the first decodes every photo.
    distributed.init_process_group("nccl" if target.type == "cuda" else "gloo", timeout=timedelta(hours=12))
    if distributed.get_rank():
        logging.disable(logging.WARNING)
    try:
        yield target, distributed.get_rank() == 0
    finally:
        distributed.destroy_process_group()
