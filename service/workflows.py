"""Jobs that span the packages: `build` and `demo`."""

import logging
import shlex
from pathlib import Path

from data_cache.cache.hdf5 import read_cache
from data_cache.cache.indexing import SheetPaths
from data_cache.common.bundle import check_folder_target
from data_cache.sheets.reading import read_split
from extractor.backbones.spec import BackboneChoice
from extractor.extraction.job import extract
from extractor.photos import synthetic
from extractor.pretraining.job import PretrainOptions, pretrain
from hallucinator.evaluation import scores, tables
from hallucinator.model import Model
from hallucinator.training.job import TrainOptions, train_to

log = logging.getLogger(__name__)

_DEMO_PRETRAINING = PretrainOptions(epochs=12, batch_size=64, stem="standard")


def build(
    images: Path,
    cache: Path,
    output: Path,
    choice: BackboneChoice,
    sheets: SheetPaths,
    options: TrainOptions,
    device: str,
    cluster: str | None = None,
) -> str:
    """Extract, train and evaluate, skipping what is up to date. Returns the scores as text."""
    check_folder_target(output, "model")
    tally = extract(images, cache, choice, sheets, device=device, cluster=cluster, seed=options.seed)
    log.info("%s: %s", cache, tally)
    train_to(cache, output, options, device, if_changed=True)
    model, vectors = Model.load(output), read_cache(cache)
    knows = f"{output} knows {len(model.base_classes)} classes."
    if not scores.can_evaluate(vectors, model):
        return f"{knows} There are too few test classes to score it on."
    return f"{tables.as_text(scores.evaluate(vectors, model, scores.Protocol(seed=options.seed), device))}\n\n{knows}"


def demo(folder: Path, device: str) -> str:
    """Draw a data set, pretrain on it, and build `folder/model`. Returns the scores as text."""
    log.info("The demo's images are synthetic: drawn badges, whose attributes are their shape, colour and pattern")
    images, sheets = folder / "images", SheetPaths(attributes=folder / "attributes.csv", split=folder / "split.csv")
    if not (folder / "split.csv").exists():
        synthetic.draw_data_set(folder)
    pretrain(images, folder / "backbone", _DEMO_PRETRAINING, sheets.split, device)
    choice = BackboneChoice(str(folder.absolute() / "backbone"))
    results = build(images, folder / "cache.h5", folder / "model", choice, sheets, TrainOptions(), device)
    return f"Results on synthetic images, which say nothing about photos.\n{results}"


def demo_request(folder: Path, url: str, *, keyed: bool) -> str:
    """A `curl` line that learns three test classes from one image each, and classifies another image."""
    names = [name for name, part in read_split(folder / "split.csv", []).items() if part == "test"][:3]
    images = folder.absolute() / "images"
    parts = [f"{name}=@{images / name / '000.png'}" for name in names] + [f"queries=@{images / names[0] / '001.png'}"]
    key = ' -H "Authorization: Bearer $HALLUCINATE_API_KEY"' if keyed else ""
    return f"curl {url}/classify{key} " + " ".join(f"-F {shlex.quote(part)}" for part in parts)
