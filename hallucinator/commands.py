"""`hallucinate train` and `hallucinate evaluate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from data_cache.commands import inspect
from data_cache.options import AsJson, CacheInput, Device, Seed
from hallucinator.options import DEFAULT_TEXT_MODEL, FitOn, HeadKind, MetaLearning, RecipeName

ModelOutput = Annotated[Path, Option("--output", "-o", help="The model folder to write.")]
RecipeOption = Annotated[RecipeName, Option(help="paper is AFHN and ZSML as published.")]
FitOnOption = Annotated[FitOn | None, Option(help="The base classes. Default: train+val with --split, else all.")]
Steps = Annotated[int | None, Option(min=1, help="Steps of each adversarial training. Default: the recipe's.")]
Samples = Annotated[int | None, Option(min=2, help="Learn from only this many rows of each seen class.")]
TextModel = Annotated[str, Option(help="The sentence-transformers model that embeds descriptions.")]
Cwgan = Annotated[bool, Option(help="paper: AFHN's critic.")]
Cr = Annotated[bool, Option(help="paper: AFHN's classification regulariser.")]
Ar = Annotated[bool, Option(help="paper: AFHN's anti-collapse regulariser.")]
Meta = Annotated[MetaLearning, Option(help="paper: ZSML's outer step.")]
Disjoint = Annotated[bool, Option(help="paper: ZSML's class-disjoint tasks.")]
Head = Annotated[HeadKind, Option(help="paper: the classifier fitted on the features.")]


def train(
    cache: CacheInput,
    output: ModelOutput,
    recipe: RecipeOption = "tuned",
    fit_on: FitOnOption = None,
    steps: Steps = None,
    samples_per_class: Samples = None,
    text_model: TextModel = DEFAULT_TEXT_MODEL,
    cwgan: Cwgan = True,
    cr: Cr = True,
    ar: Ar = True,
    meta: Meta = "second-order",
    disjoint: Disjoint = True,
    head: Head = "softmax",
    if_changed: Annotated[
        bool, Option("--if-changed", help="Do nothing if the model is from this cache and options.")
    ] = False,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Train both generators on a cache, choosing settings on its validation classes."""
    from hallucinator.recipes.switches import Ablations, recipe_settings
    from hallucinator.training.job import TrainOptions, train_to

    settings = recipe_settings(recipe, steps, Ablations(cwgan, cr, ar, meta, disjoint, head))
    train_to(
        cache,
        output,
        TrainOptions(settings, fit_on, samples_per_class, text_model, seed),
        device,
        if_changed=if_changed,
    )
    inspect(output)


def evaluate(
    cache: CacheInput,
    model: Annotated[Path, Option(help="A model folder.")],
    episodes: Annotated[int, Option(min=2)] = 600,
    ways: Annotated[int, Option(min=2)] = 5,
    shots: Annotated[list[int] | None, Option(min=1, help="May be repeated. Default: 1 and 5.")] = None,
    queries: Annotated[int, Option(min=1, help="For each class of an episode.")] = 15,
    as_json: AsJson = False,
    report: Annotated[Path | None, Option(help="Also write an HTML page with tables and plots.")] = None,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Score a model on a cache's test classes, beside simple baselines."""
    from data_cache.cache.hdf5 import read_cache
    from hallucinator.evaluation import scores, tables
    from hallucinator.model import Model

    protocol = scores.Protocol(episodes, ways, tuple(shots or (1, 5)), queries, seed)
    result = scores.evaluate(read_cache(cache), Model.load(model), protocol, device, figures=report is not None)
    print(json.dumps(result, indent=2) if as_json else tables.as_text(result))
    if report is not None:
        from hallucinator.evaluation.report import write_report

        write_report(report, result)
