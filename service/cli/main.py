"""The `hallucinate` command. Nothing heavy is imported until a command needs it."""

import io
import logging
import sys

from typer import Typer

from data_cache import commands as cache
from data_cache.common.errors import InputError, first_line
from extractor import commands as extractor
from hallucinator import commands as hallucinator
from service import commands as joined

app = Typer(
    help="Add a class to an image classifier from a few photos, an attribute row or a sentence.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    joined.demo,
    joined.build,
    extractor.pretrain,
    extractor.extract,
    cache.import_,
    cache.inspect,
    hallucinator.train,
    hallucinator.evaluate,
    joined.classify,
    joined.serve,
):
    app.command(command.__name__.rstrip("_"))(command)


def main() -> None:
    """Run a command, with progress on stderr and one line for any error that is not a bug."""
    for package in ("data_cache", "extractor", "hallucinator", "service"):
        logger = logging.getLogger(package)
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)
        logger.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A class's name may be beyond the terminal's encoding.
    try:
        app(prog_name="hallucinate")
    except InputError as error:
        sys.exit(f"Error: {' '.join(str(error).splitlines())}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or first_line(error)}")
