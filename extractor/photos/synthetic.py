"""The demo's data: drawn badges, whose attributes are true because the drawing follows them."""

import csv
import itertools
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from data_cache.common.errors import InputError

SIZE = 32
_CANVAS = 4 * SIZE
_COLOURS = {
    "red": (215, 50, 45),
    "orange": (240, 150, 40),
    "green": (60, 170, 70),
    "teal": (40, 175, 180),
    "blue": (55, 85, 215),
    "purple": (160, 65, 195),
}
_SHAPES = {"triangle": (3, 1.0), "square": (4, 1.0), "star": (10, 0.5), "disc": (40, 1.0)}  # Corners, indent.
_PATTERNS = ("plain", "striped", "dotted")


def draw_data_set(folder: Path, photos_per_class: int = 50, seed: int = 0) -> None:
    """Write `images/`, `attributes.csv` and `split.csv`, unless they are there. The sheets mark the set as whole."""
    random = np.random.default_rng(seed)
    classes = list(itertools.product(_PATTERNS, _COLOURS, _SHAPES))
    found = {path.name for path in folder.glob("images/[!.]*")}
    if found - set(map("_".join, classes)) or (not found and any(folder.glob("*.csv"))):
        raise InputError(f"{folder} holds images or sheets that are not the demo's; choose another output")
    if (folder / "split.csv").exists():
        return
    parts = random.permutation(np.resize(["train", "train", "train", "val", "test"], len(classes)))
    attributes, split = [["class", "pattern", "colour", "shape"]], [["class", "split"]]
    for traits, part in zip(classes, parts, strict=True):
        name = "_".join(traits)
        (folder / "images" / name).mkdir(parents=True, exist_ok=True)
        for number in range(photos_per_class):
            _badge(*traits, random).save(folder / "images" / name / f"{number:03}.png")
        attributes.append([name, *traits])
        split.append([name, part])
    for name, rows in (("attributes.csv", attributes), ("split.csv", split)):
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)


def _badge(pattern: str, colour: str, shape: str, random: np.random.Generator) -> Image.Image:
    size = (_CANVAS, _CANVAS)
    paint = np.clip(np.array(_COLOURS[colour]) * random.uniform(0.75, 1.15) + random.normal(0, 14, 3), 0, 255)
    face = Image.new("RGB", size, tuple(paint.astype(int).tolist()))
    pen, step = ImageDraw.Draw(face), int(random.integers(20, 28))
    for x in range(-int(random.integers(step)), _CANVAS, step):
        if pattern == "striped":
            pen.line([(x, 0), (x, _CANVAS)], "white", width=6)
        elif pattern == "dotted":
            for y in range(0, _CANVAS, step):
                pen.circle((x, y), 6, "black")

    corners, indent = _SHAPES[shape]
    angles = np.arange(corners) * 2 * np.pi / corners + np.pi / 2 + random.normal(0, 0.2)
    radii = random.uniform(0.36, 0.5) * _CANVAS * np.resize([1, indent], corners)
    points = _CANVAS / 2 + random.normal(0, 5, 2) + radii[:, None] * np.stack([np.cos(angles), -np.sin(angles)], 1)
    outline = Image.new("L", size)
    ImageDraw.Draw(outline).polygon(points.ravel().tolist(), fill=255)

    haze = random.uniform(90, 220) + random.normal(0, 14, (4, 4, 3))
    background = Image.fromarray(haze.clip(0, 255).astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)
    return Image.composite(face, background, outline).reduce(_CANVAS // SIZE)
