"""The commands that make and score models: `build`, `train` and `evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import hallucinator
from data_cache.common.options import AnyPath, Option
from extractor.options import Images
from hallucinator.commands import CacheInput, ModelOutput, cache_beside
from service.cli.data import inspect
from service.cli.signatures import AsJson, with_options_of


@with_options_of(hallucinator.build, hallucinator.extract, hallucinator.train, without=["if_changed"])
def build(images: Images, output: ModelOutput, **options: Any) -> None:
    """From a folder of photos to a model: extract, train, and say whether training helped."""
    from data_cache.cache.hdf5 import read_cache
    from hallucinator.evaluation import scores, tables
    from hallucinator.training.rescoring import has_new_test_classes, scores_of

    model = hallucinator.build(images, output, **options)
    cache = read_cache(Path(options.get("cache") or cache_beside(output)))
    if has_new_test_classes(model, cache):
        protocol = scores.Protocol(seed=model.card["seed"])
        print(tables.as_text(scores_of(model, cache, protocol, options["device"])), end="\n\n")
    print(f"{output} knows {len(model.base_classes)} classes.")
    if "verdict" in model.card:
        print(model.card["verdict"])


@with_options_of(hallucinator.train)
def train(cache: CacheInput, output: ModelOutput, **options: Any) -> None:
    """Train a model on a cache, choosing its settings on validation classes."""
    hallucinator.train(cache, output, **options)
    inspect(output)


@with_options_of(hallucinator.evaluate)
def evaluate(
    cache: CacheInput,
    model: Annotated[AnyPath, Option("A model folder.", flags=("--model",))],
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Score a model on a cache's test classes, beside simple baselines."""
    from hallucinator.evaluation import tables

    scores = hallucinator.evaluate(cache, model, **options)
    print(json.dumps(scores, indent=2) if as_json else tables.as_text(scores))
