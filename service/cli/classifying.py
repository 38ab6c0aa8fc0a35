"""`classify`: label photos, printing each answer as soon as it is known."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from data_cache.common.names import printable
from data_cache.common.options import AttributeSheet, DescriptionSheet, Device, Option, Overwrite, Seed, optional_path
from extractor.options import BackboneName, BitDepth
from service.cli.signatures import AsJson

if TYPE_CHECKING:
    from hallucinator.classifier import Prediction

OptionalModel = Annotated[Path | None, Option("A model folder. Default: the --backbone, with no training.")]


def classify(
    photos: Annotated[list[Path], Option("Photos, or folders of them.")],
    model: OptionalModel = None,
    examples: Annotated[Path | None, Option("New classes, as class_name/photo.jpg.")] = None,
    names: Annotated[str, Option("Classes known by their names, as cat,dog. They need no photos.")] = "",
    unlabelled: Annotated[Path | None, Option("A folder of unsorted photos to learn from as well.")] = None,
    attributes: AttributeSheet = None,
    descriptions: DescriptionSheet = None,
    include_base: Annotated[
        bool, Option("Keep the model's classes beside the new ones.", flags=("--include-base",))
    ] = False,
    classifier: Annotated[Path | None, Option("A saved classifier, to which any new evidence is added.")] = None,
    save: Annotated[Path | None, Option("Save the classifier to this file.")] = None,
    overwrite: Overwrite = False,
    top_k: Annotated[int, Option("How many classes --json ranks.", least=1)] = 5,
    false_reject_rate: Annotated[float, Option("The share of known photos to call unknown.")] = 0.05,
    backbone: BackboneName = None,
    bit_depth: BitDepth = None,
    as_json: AsJson = False,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Label photos: among new classes if any are given, else among the model's own."""
    from hallucinator import labelling

    sources = labelling.Sources(
        examples,
        optional_path(attributes),
        optional_path(descriptions),
        classifier,
        include_base,
        None if overwrite else save,
        [name.strip() for name in names.split(",") if name.strip()],
        unlabelled,
    )
    loaded, fitted = labelling.classifier_from(sources, model, backbone, bit_depth, device, seed)
    if save is not None:
        labelling.save_without_loss(fitted, save, overwrite=overwrite)
    answers = labelling.label_photos(loaded, fitted, photos, top_k, false_reject_rate)
    if as_json:
        _print_json(answers)
    else:
        for path, found in answers:
            doubt = ", but unknown" if found["unknown"] else ""
            print(printable(f"{path}: {found['label']} ({found['probability']:.0%}{doubt})"), flush=True)


def _print_json(answers: "Iterator[tuple[Path, Prediction]]") -> None:
    """One JSON object with a prediction on each line. It is closed even if an error cuts the list short."""
    started = False
    try:
        for path, found in answers:
            print(",\n" if started else '{"predictions": [\n', json.dumps({"path": str(path), **found}), end="")
            started = True
    finally:
        if started:
            print("\n]}")
