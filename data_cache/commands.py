"""`hallucinate import` and `hallucinate inspect`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from data_cache.options import AsJson, AttributeSheet, CacheOutput, DescriptionSheet, Seed, SplitSheet


def import_(
    files: Annotated[list[Path], Argument(help=".npz files, or res101.mat and att_splits.mat.")],
    output: CacheOutput,
    attributes: AttributeSheet = None,
    descriptions: DescriptionSheet = None,
    split: SplitSheet = None,
    source: Annotated[str | None, Option(help="What made the vectors. Default: a hash of them.")] = None,
    seed: Seed = 0,
) -> None:
    """Make a cache from vectors computed elsewhere."""
    from data_cache.cache.indexing import SheetPaths
    from data_cache.importers.files import import_files

    import_files(files, output, SheetPaths(attributes, descriptions, split), source=source, seed=seed)
    inspect(output)


def inspect(
    path: Annotated[Path, Argument(help="A cache, model, backbone or saved classifier.")], as_json: AsJson = False
) -> None:
    """Show what a cache, model, backbone or classifier holds."""
    from data_cache.summary import as_text, summarise

    summary = summarise(path)
    print(json.dumps(summary, indent=2) if as_json else as_text(summary))
