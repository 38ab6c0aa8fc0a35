"""The commands that need more than one package: `demo`, `build`, `classify` and `serve`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from data_cache.options import AsJson, AttributeSheet, DescriptionSheet, Device, Seed, SplitSheet
from extractor import commands as extracting
from extractor.backbones.spec import DEFAULT_BACKBONE, BackboneChoice
from hallucinator import commands as training
from hallucinator.options import DEFAULT_TEXT_MODEL

OptionalModel = Annotated[Path | None, Option(help="A model folder. Default: the pretrained backbone alone.")]
LoneBackbone = Annotated[str, Option(help="Without --model: a timm model's name, or a folder made by pretrain.")]
LoneBitDepth = Annotated[int | None, Option(help="Without --model: the bits used in 16-bit files.")]
Host = Annotated[str, Option(help="Beyond loopback, set HALLUCINATE_API_KEY.")]
Port = Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")]


def demo(
    output: Annotated[Path, Option("--output", "-o", help="The folder to work in.")] = Path("demo"),
    serve: Annotated[bool, Option(help="Serve the model afterwards.")] = True,
    port: Port = 8000,
    device: Device = "auto",
) -> None:
    """Pretrain, extract, train, evaluate and serve, on synthetic images. Downloads nothing."""
    from service.http import server

    listener = server.Listener.claim("127.0.0.1", port) if serve else None
    from hallucinator.model import Model
    from service import workflows

    print(workflows.demo(output, device))
    if listener is not None:
        print(f"\nTry:\n{workflows.demo_request(output, listener.url, keyed=bool(listener.key))}\n")
        server.serve(Model.load(output / "model", device), output / "classifiers", listener)


def build(
    images: extracting.Images,
    output: training.ModelOutput,
    cache: Annotated[
        Path | None, Option(help="Where to keep the vectors. Default: MODEL.h5, beside the model.")
    ] = None,
    backbone: extracting.BackboneName = DEFAULT_BACKBONE,
    attributes: AttributeSheet = None,
    descriptions: DescriptionSheet = None,
    split: SplitSheet = None,
    size: extracting.Size = None,
    framing: extracting.FramingOption = None,
    bit_depth: extracting.BitDepth = None,
    cluster: extracting.Cluster = None,
    recipe: training.RecipeOption = "tuned",
    fit_on: training.FitOnOption = None,
    steps: training.Steps = None,
    samples_per_class: training.Samples = None,
    text_model: training.TextModel = DEFAULT_TEXT_MODEL,
    cwgan: training.Cwgan = True,
    cr: training.Cr = True,
    ar: training.Ar = True,
    meta: training.Meta = "second-order",
    disjoint: training.Disjoint = True,
    head: training.Head = "softmax",
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """From a folder of photos to a model: extract, train and evaluate."""
    from data_cache.cache.indexing import SheetPaths
    from hallucinator.recipes.switches import Ablations, recipe_settings
    from hallucinator.training.job import TrainOptions
    from service import workflows

    settings = recipe_settings(recipe, steps, Ablations(cwgan, cr, ar, meta, disjoint, head))
    options = TrainOptions(settings, fit_on, samples_per_class, text_model, seed)
    choice, sheets = BackboneChoice(backbone, size, framing, bit_depth), SheetPaths(attributes, descriptions, split)
    cache = cache or Path(f"{output if output.name else output.absolute() / 'model'}.h5")
    print(workflows.build(images, cache, output, choice, sheets, options, device, cluster))


def classify(
    photos: Annotated[list[Path], Argument(help="Photos, or folders of them.")],
    model: OptionalModel = None,
    examples: Annotated[Path | None, Option(help="New classes, as class_name/photo.jpg.")] = None,
    attributes: AttributeSheet = None,
    descriptions: DescriptionSheet = None,
    include_base: Annotated[
        bool, Option("--include-base", help="Keep the model's classes beside the new ones.")
    ] = False,
    classifier: Annotated[Path | None, Option(help="A saved classifier, to which any new evidence is added.")] = None,
    save: Annotated[Path | None, Option(help="Save the classifier to this file.")] = None,
    top_k: Annotated[int, Option(min=1, help="How many classes --json ranks.")] = 5,
    false_reject_rate: Annotated[float, Option(help="The share of known photos to call unknown.")] = 0.05,
    backbone: LoneBackbone = DEFAULT_BACKBONE,
    bit_depth: LoneBitDepth = None,
    as_json: AsJson = False,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Label photos: among new classes if any are given, else among the model's own."""
    from service import labelling

    classes = labelling.Classes(examples, attributes, descriptions, classifier, include_base)
    loaded, fitted = labelling.classifier_for(classes, model, backbone, bit_depth, device, seed)
    paths, vectors = labelling.embed_photos(loaded, photos)
    results = list(zip(paths, fitted.classify(vectors, top_k, false_reject_rate), strict=True))
    if save is not None:
        fitted.save(save)
    if as_json:
        print(json.dumps({"predictions": [{"path": path, **prediction} for path, prediction in results]}, indent=2))
    else:
        for path, found in results:
            print(f"{path}: {found['label']} ({found['probability']:.0%}{', but unknown' if found['unknown'] else ''})")


def serve(
    model: OptionalModel = None,
    store: Annotated[Path, Option(help="The folder of stored classifiers.")] = Path("classifiers"),
    host: Host = "127.0.0.1",
    port: Port = 8000,
    allow_no_key: Annotated[bool, Option("--allow-no-key", help="Listen beyond loopback without an API key.")] = False,
    allow_host: Annotated[list[str] | None, Option(help="Without a key: a domain name to answer to.")] = None,
    queue: Annotated[int, Option(min=0, help="How many requests may wait before the next gets a 503.")] = 64,
    backbone: LoneBackbone = DEFAULT_BACKBONE,
    bit_depth: LoneBitDepth = None,
    device: Device = "auto",
) -> None:
    """Serve the HTTP API, and a page to try it on."""
    from service.http import server

    listener = server.Listener.claim(host, port, allow_no_key=allow_no_key, hosts=allow_host or ())
    from service.labelling import open_model

    server.serve(open_model(model, backbone, bit_depth, device), store, listener, queue)
