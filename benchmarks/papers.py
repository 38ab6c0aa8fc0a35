"""The two papers' ablations, and attempts at AFHN's published gain.

    python benchmarks/papers.py afhn CACHE [--steps N]       # Table 1, fitted on training classes
    python benchmarks/papers.py attempts CACHE [--steps N]   # departures from the paper, one after another
    python benchmarks/papers.py zsml CACHE [--steps N]       # fitted on training and validation classes

Each row trains the generator that `train --recipe paper` would, and skips calibration, which these
accuracies do not depend on.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

from data_cache.cache.hdf5 import read_cache
from data_cache.common.devices import pick_device
from hallucinator.core.dataset import Dataset
from hallucinator.core.labelled import LabelledSet
from hallucinator.core.metrics import per_class_accuracy
from hallucinator.core.support import ATTRIBUTES
from hallucinator.evaluation import few_shot
from hallucinator.fitting.fitter import Fitter
from hallucinator.recipes import paper
from hallucinator.recipes.paper import PaperSettings
from hallucinator.recipes.protocol import Linear
from hallucinator.recipes.switches import Ablations, recipe_settings

EPISODES = 600


def recipe(steps: int | None, switches: Ablations) -> PaperSettings:
    settings = recipe_settings("paper", steps, switches)
    assert isinstance(settings, PaperSettings)
    return settings


def trained(base: LabelledSet, settings: PaperSettings) -> Fitter:
    torch.manual_seed(0)
    return Fitter(paper.fit(base, settings))


def one_shot(name: str, linear: Linear, *groups: LabelledSet) -> None:
    cells = []
    for labelled in groups:
        episodes = few_shot.Episodes.draw(labelled, EPISODES, 5, 1, 15, seed=0)
        cells.append(
            "{accuracy:.2f} +/- {interval:.2f}".format(
                **few_shot.summarise(episodes.accuracies(labelled, linear, (), 300))
            )
        )
    print(f"{name:44}", *cells, sep="   ", flush=True)


def afhn(data: Dataset, steps: int | None) -> None:
    base, test = data.keeping([]).base("train"), data.test([])
    one_shot("linear SVM", few_shot.svm, test)
    one_shot("SimpleShot", few_shot.nearest_mean, test.mapped(few_shot.simpleshot_space(base.features.mean(0))))
    for name, switches in {
        "CR": Ablations(cwgan=False, anti_collapse=False),
        "cWGAN": Ablations(classification=False, anti_collapse=False),
        "cWGAN + CR": Ablations(anti_collapse=False),
        "cWGAN + CR + AR": Ablations(),
    }.items():
        one_shot(name, trained(base, recipe(steps, switches)).fit, test)


def departures(steps: int) -> Iterator[tuple[str, PaperSettings, bool]]:
    """An indented row adds to the one above. The flag asks for centred features of one length."""

    def changed(settings: PaperSettings, **changes: float) -> PaperSettings:
        return replace(settings, few_shot=replace(settings.few_shot, **changes))

    faster = changed(recipe(steps, Ablations()), rate=1e-4, tasks=8)
    yield "ten times the rate, 8 tasks a step", faster, False
    yield "  the real sample is another member", (settings := replace(faster, real_is_another_member=True)), False
    yield "  temperature 10 in CR", (settings := changed(settings, temperature=10)), False
    yield "  a stiffer head", (settings := replace(settings, head=replace(settings.head, penalty=3.0))), False
    yield "  centred features", settings, True
    yield "that rate and batch, centred features", faster, True
    yield (
        "  temperature 10 and weight 5 for CR",
        (settings := changed(faster, temperature=10, classification_weight=5)),
        True,
    )
    yield "  three times the steps", changed(settings, steps=3 * steps), True


def attempts(data: Dataset, steps: int | None) -> None:
    raw = [data.keeping([]).base("train"), data.validation, data.test([])]
    centre, length = few_shot.simpleshot_space(raw[0].features.mean(0)), raw[0].features.norm(dim=1).mean()
    centred = [labelled.mapped(lambda features: centre(features) * length) for labelled in raw]
    print(f"{'':44}   validation       test")
    one_shot("linear SVM", few_shot.svm, *raw[1:])
    one_shot("SimpleShot", few_shot.nearest_mean, *centred[1:])
    for name, settings, centring in departures(steps or 1500):
        base, *scored = centred if centring else raw
        one_shot(name, trained(base, settings).fit, *scored)


def zsml(data: Dataset, steps: int | None) -> None:
    base, test = data.keeping([ATTRIBUTES]).base("train+val"), data.test([])
    for name, switches in {
        "ZSML": Ablations(),
        "no meta-learning": Ablations(meta="none"),
        "tasks not disjoint": Ablations(disjoint=False),
    }.items():
        settings, started = recipe(steps, switches), time.perf_counter()
        if steps:  # A short schedule also takes small batches.
            settings = replace(settings, zero_shot=replace(settings.zero_shot, tasks=2))
        generators = trained(base, replace(settings, few_shot=replace(settings.few_shot, steps=1))).recipe
        cells = [f"trained in {time.perf_counter() - started:.0f} s"]
        for head in (settings.head, replace(settings.head, kind="svm", n_synthetic=50)):
            logits = Fitter(replace(generators, head=head)).logits(
                test.zero_shot_support(ATTRIBUTES), test.features[None]
            )
            cells.append(f"{head.kind} {100 * per_class_accuracy(logits[0].argmax(1) == test.labels, test.labels):.2f}")
        print(f"{name:24}", *cells, sep="   ", flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (afhn, attempts, zsml)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=studies)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    studies[arguments.study](Dataset.of(read_cache(arguments.cache), None, pick_device()), arguments.steps)
