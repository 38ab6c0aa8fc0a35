"""`hallucinate pretrain` and `hallucinate extract`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from data_cache.commands import inspect
from data_cache.options import AttributeSheet, CacheOutput, DescriptionSheet, Device, Seed, SplitSheet
from extractor.backbones.spec import DEFAULT_BACKBONE, BackboneChoice, Stem
from extractor.photos.preprocessing import Framing
from extractor.pretraining.recipes import RecipeName

Images = Annotated[Path, Argument(metavar="IMAGES", help="A folder of class_name/photo.jpg.")]
BackboneName = Annotated[str, Option(help="A timm model's name, or a folder made by pretrain.")]
Size = Annotated[int | None, Option(min=16, max=1024, help="The side, in pixels, that photos are brought to.")]
FramingOption = Annotated[Framing | None, Option(help="How a photo becomes square. Default: crop.")]
BitDepth = Annotated[int | None, Option(help="The bits used in 16-bit files. Default: measured over the photos.")]
Cluster = Annotated[str | None, Option(help="The address of a Ray cluster to embed on, or auto.")]


def pretrain(
    images: Images,
    output: Annotated[Path, Option("--output", "-o", help="The backbone folder to write.")],
    split: SplitSheet = None,
    recipe: Annotated[RecipeName, Option(help="paper follows AFHN's section 4.1.")] = "tuned",
    epochs: Annotated[int | None, Option(min=1, help="Default: 150 tuned, 100 paper.")] = None,
    batch_size: Annotated[int | None, Option(min=8, help="Over all processes. Default: 256 tuned, 128 paper.")] = None,
    size: Size = None,
    stem: Annotated[Stem | None, Option(help="ResNet18's first layers. Default: by the size.")] = None,
    framing: FramingOption = None,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Train a ResNet18 on the training classes alone. Run it again to resume."""
    from extractor.pretraining import job

    options = job.PretrainOptions(recipe, epochs, batch_size, size, stem, framing or "crop", seed)
    if job.pretrain(images, output, options, split, device):
        inspect(output)


def extract(
    images: Images,
    output: CacheOutput,
    backbone: BackboneName = DEFAULT_BACKBONE,
    attributes: AttributeSheet = None,
    descriptions: DescriptionSheet = None,
    split: SplitSheet = None,
    size: Size = None,
    framing: FramingOption = None,
    bit_depth: BitDepth = None,
    cluster: Cluster = None,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Embed a folder of photos into a cache. Run it again to resume, or to take in changes."""
    from data_cache.cache.indexing import SheetPaths
    from extractor.extraction import job

    choice, sheets = (BackboneChoice(backbone, size, framing, bit_depth), SheetPaths(attributes, descriptions, split))
    tally = job.extract(images, output, choice, sheets, device=device, cluster=cluster, seed=seed)
    print(f"{output}: {tally}")
