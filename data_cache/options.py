"""Command-line options that the commands of several packages share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

CacheInput = Annotated[Path, Argument(metavar="CACHE", help="A cache made by extract or import.")]
CacheOutput = Annotated[Path, Option("--output", "-o", help="The cache to write (.h5).")]
AttributeSheet = Annotated[Path | None, Option(help="CSV, TSV or xlsx: a class's name, then its attributes.")]
DescriptionSheet = Annotated[Path | None, Option(help="A sheet with the columns class,description.")]
SplitSheet = Annotated[Path | None, Option(help="A sheet with the columns class,split. Default: drawn by the seed.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
