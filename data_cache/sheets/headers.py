"""Giving a class sheet the shape that its reader expects: a header, a column of names, and no row numbers."""

from pathlib import Path

from data_cache.common.errors import InputError
from data_cache.common.names import SPLIT_WORDS, Matcher, loose
from data_cache.sheets.numbers import parse_number
from data_cache.sheets.table import Row, is_index_title, read_table

NAME_TITLES = ("class", "class name", "label", "name")
_OTHER_TITLES = ("category", "species", "id", "description", "text", "sentence", "caption", "prompt", "split")


def without_index(table: list[Row], start: int) -> list[Row]:
    """Without pandas' row numbers, unless nothing else could name the classes. The header is row `start`."""
    while len(header := table[start][1]) > 2 and is_index_title(header[0]):
        body = [cells for _, cells in table[start + 1 :] if all(cells[:2])]
        names = [cells[1] for cells in body]
        are_names = len(set(names)) == len(names) and not all(map(_is_number, names))
        titled = any(loose(title) in NAME_TITLES for title in header[1:]) or is_index_title(header[1])
        if not (all(cells[0].isdecimal() for cells in body) and (titled or are_names)):
            break
        table = [(number, cells[1:]) for number, cells in table]
    return table


def with_header(path: Path, table: list[Row], start: int, known: Matcher, subject: str) -> list[Row]:
    """The table from its header on, with one made up if it has none. `subject` is what its values are."""
    first, body = table[start][1], table[start + 1 :]
    if (
        all(map(_is_number, first))
        and subject == "attribute"
        and ((names := _listed_beside(path, ["classes.txt"], len(table))) or not known.find(first[0]))
    ):
        if not names:
            raise InputError("its rows have no class names; put them in a first column, or in a classes.txt beside it")
        columns = _listed_beside(path, ["predicates.txt", "attributes.txt"], len(first)) or _numbered(
            subject, len(first)
        )
        return [(0, ["class", *columns]), *((n, [name, *cells]) for (n, cells), name in zip(table, names, strict=True))]
    if _is_header(first, body, known, subject):
        return table[start:]
    return [(0, ["class", *_numbered(subject, len(first) - 1)]), *table[start:]]


def _is_header(cells: list[str], body: list[Row], known: Matcher, subject: str) -> bool:
    titles = [loose(cell) for cell in cells]
    if len(cells) < 2 or any(title in NAME_TITLES for title in titles) or is_index_title(cells[0]):
        return True
    if known.find(cells[0]):
        return False
    if any(title in _OTHER_TITLES for title in titles):
        return True
    if subject == "attribute":  # Titles are not of the same kind as the cells under them.
        return not body or not all(
            _is_number(cell) or any(loose(cell) == loose(row[column]) for _, row in body)
            for column, cell in enumerate(cells[1:], 1)
        )
    return titles[1] not in SPLIT_WORDS if subject == "split" else len(cells) > 2 or len(titles[1].split()) < 2


def _listed_beside(path: Path, names: list[str], count: int) -> list[str]:
    """The `count` names in a list such as AwA and CUB keep near their matrices, where each line is `number name`."""
    for file in (folder / name for folder in path.absolute().parents[:3] for name in names):
        if file.is_file() and file != path.absolute() and len(rows := read_table(file)) == count:
            return [cells[-1] for _, cells in rows]
    return []


def _numbered(subject: str, count: int) -> list[str]:
    if subject != "attribute":
        return [subject, *[""] * (count - 1)]
    return [f"{subject} {number}" for number in range(1, count + 1)]


def _is_number(cell: str) -> bool:
    return any(parse_number(cell, mark) is not None for mark in ".,")
