"""Finding the photos in a folder of class folders."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from data_cache.cache.contents import Index
from data_cache.cache.indexing import ClassFacts, SheetPaths, make_index, number_classes
from data_cache.common.errors import InputError, listing
from data_cache.common.names import SPLIT_WORDS, canonical
from extractor.photos.decoding import photo_size

log = logging.getLogger(__name__)

_SUFFIXES = tuple(f".{s}" for s in "jpg jpeg jpe jfif png webp tif tiff bmp gif heic heif avif".split())  # noqa: SIM905
_SYSTEM_NAMES = {"__macosx", "__pycache__", "@eadir", "#recycle", "$recycle.bin", "system volume information"}
_TOLERATED_FAULTS, _TOLERATED_SHARE = 2, 0.1


@dataclass(frozen=True)
class PhotoFolder:
    """The photos under `root`, in a fixed order.

    `paths` are relative to `root`. Where `root` has `train/` and `test/` folders, they either divide each
    class's photos, and `held_out` marks the test ones, or they divide the classes, as `split` says.
    """

    root: Path
    paths: list[str]
    classes: list[str]
    held_out: list[bool]
    split: dict[str, str] = field(default_factory=dict)

    def facts(self, sheets: SheetPaths) -> ClassFacts:
        """Read the sheets that describe these classes."""
        return ClassFacts(split=self.split).with_sheets(sheets, number_classes(self.classes)[0])

    def index(self, facts: ClassFacts, faults: Mapping[int, str], seed: int) -> tuple[list[int], Index]:
        """The readable photos' rows, and their index."""
        if faults:
            check_faults([self.root / path for path in self.paths], faults)
        rows = [row for row in range(len(self.paths)) if row not in faults]
        classes = [self.classes[row] for row in rows]
        if lost := sorted(set(self.classes) - set(classes)):
            log.warning("Left out %s, with no readable photo", listing(lost))
        return rows, make_index(classes, facts, np.array(self.held_out)[rows], seed)


def check_faults(paths: Sequence[Path], faults: Mapping[int, str]) -> None:
    """List the unreadable photos, and fail if they are many."""
    if len(faults) == len(paths) == 1:
        raise InputError(f"{paths[0]}: {faults[0]}")
    for row, fault in sorted(faults.items()):
        log.warning("Skipped %s: %s", paths[row], fault)
    if len(faults) > max(_TOLERATED_FAULTS, _TOLERATED_SHARE * len(paths)) or len(faults) == len(paths):
        row = min(faults)
        raise InputError(
            f"{len(faults)} of the {len(paths)} photos are unreadable, such as {paths[row]}: {faults[row]}"
        )


def find_photos(root: Path, *, in_classes: bool) -> list[str]:
    """The relative paths of the photos under `root`, in order. Reports how much else was ignored."""
    if not root.is_dir():
        raise InputError(f"{root}: {'not a' if root.exists() else 'no such'} folder")
    walker = _Walker(root)
    found = list(walker.photos(root, "", frozenset()))
    paths = sorted((path for path in found if "/" in path or not in_classes), key=canonical)
    if ignored := walker.ignored + len(found) - len(paths):
        log.warning("Ignored %d files and folders that are hidden, not photos, or in no class", ignored)
    if not paths:
        advice = " in class folders; lay it out as class_name/photo.jpg" if in_classes else ""
        raise InputError(f"{root} holds no photos{advice}")
    return paths


def scan(root: Path) -> PhotoFolder:
    """Find every `class_name/**/photo` under `root`."""
    paths = find_photos(root, in_classes=True)
    tops = [path.partition("/")[0] for path in paths]
    nested = [path for path in paths if path.count("/") > 1]
    if not nested or not all(top.casefold() in SPLIT_WORDS for top in tops):
        return PhotoFolder(root, paths, tops, [False] * len(paths))
    if len(nested) < len(paths):
        log.warning("Ignored %d photos that are in a split's folder but in no class", len(paths) - len(nested))
    return _divided(root, nested, [SPLIT_WORDS[path.partition("/")[0].casefold()] for path in nested])


def _divided(root: Path, paths: list[str], parts: Sequence[str]) -> PhotoFolder:
    classes = [path.split("/")[1] for path in paths]
    homes = defaultdict(set)
    for name, part in zip(classes, parts, strict=True):
        homes[name].add(part)
    if len(set(parts)) > 1 and all(len(home) == 1 for home in homes.values()):
        return PhotoFolder(root, paths, classes, [False] * len(paths), {n: h.pop() for n, h in homes.items()})
    held = "test" if "test" in parts else "val"
    return PhotoFolder(root, paths, classes, [part == held for part in parts])


class _Walker:
    """Walks a tree, following links that lead somewhere new, and counts what it passes over."""

    def __init__(self, root: Path) -> None:
        self.ignored = 0
        self._root = root.resolve()

    def photos(self, folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[str]:
        real = folder.resolve()
        with os.scandir(folder) as entries:
            found = list(entries)
        for entry in found:
            if entry.name.startswith(".") or entry.name.casefold() in _SYSTEM_NAMES:
                self.ignored += 1
            elif _is_folder(entry) and not self._leads_back(entry, above | {real}):
                yield from self.photos(Path(entry.path), f"{prefix}{entry.name}/", above | {real})
            elif _is_photo(entry):
                yield _storable(prefix + entry.name)
            else:
                self.ignored += 1

    def _leads_back(self, entry: os.DirEntry[str], above: frozenset[Path]) -> bool:
        """Whether this is a link to a folder above it, or to one whose photos are found in their own place."""
        if not entry.is_symlink():
            return False
        target = Path(entry.path).resolve()
        if any(folder.is_relative_to(target) for folder in above):
            return True
        inside = target.relative_to(self._root).parts if target.is_relative_to(self._root) else ()
        return bool(inside) and not any(part.startswith(".") for part in inside)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False


def _is_photo(entry: os.DirEntry[str]) -> bool:
    """A photo's suffix is enough, so that a damaged photo is reported. Any other file must look like one."""
    path = Path(entry.path)
    return path.is_file() and (entry.name.lower().endswith(_SUFFIXES) or photo_size(path) is not None)


def _storable(path: str) -> str:
    try:
        path.encode()
    except UnicodeEncodeError:
        raise InputError(f"the file name {path!a} is not UTF-8; rename it") from None
    return path
