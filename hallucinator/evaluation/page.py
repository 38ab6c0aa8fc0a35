"""What every report shares: the page around it, its plots' style, and how it is written."""

import io
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from data_cache.common.atomic import check_replaceable, write_bytes
from data_cache.common.data_urls import data_url

ACCENT = "#4f46e5"


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill in a template, named by its path in this library. Only an earlier report may stand at `path`."""
    loader = jinja2.FunctionLoader(lambda name: files("hallucinator").joinpath(name).read_text("utf-8"))
    page = jinja2.Environment(loader=loader, autoescape=True).get_template(template).render(values)
    check_replaceable(path, "report", "<title>feature-hallucinator")
    write_bytes(path, page.encode(errors="replace"))  # A file's name need not be valid Unicode.


def new_axes() -> Axes:
    """An empty plot, of half a page's width."""
    axes = Figure(figsize=(5.2, 3.8), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def plot_url(axes: Axes) -> str:
    """The plot, to put in an `img`."""
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return data_url("image/svg+xml", buffer.getvalue())
