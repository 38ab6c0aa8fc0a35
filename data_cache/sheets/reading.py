"""Class sheets: one row a class, under a header."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from data_cache.common.errors import InputError, blaming, listing, quote
from data_cache.common.names import SPLIT_WORDS, Matcher, canonical, loose
from data_cache.sheets.attributes import Value
from data_cache.sheets.headers import NAME_TITLES, with_header, without_index
from data_cache.sheets.numbers import decimal_mark, parse_number
from data_cache.sheets.table import Row, read_table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Sheet:
    """The columns other than the names, and each class's row of them."""

    columns: list[str]
    rows: dict[str, Row]


def read_attributes(path: Path, classes: Sequence[str] = ()) -> dict[str, dict[str, Value]]:
    """Each class's cells by column name, numbers parsed. Rows are named as in `classes` where they match."""
    with blaming(path):
        sheet = _read(path, classes, "attribute")
        if not all(sheet.columns):
            number = next(n for n, cells in sheet.rows.values() if cells[sheet.columns.index("")])
            raise InputError(f"row {number} has a cell under no column name; name every column in the header")
        if repeated := [name for name, count in Counter(sheet.columns).items() if count > 1]:
            raise InputError(f"the header repeats {listing(repeated)}")
        usual_mark = decimal_mark(cell for _, cells in sheet.rows.values() for cell in cells)
        values: dict[str, dict[str, Value]] = {name: {} for name in sheet.rows}
        for index, column in enumerate(sheet.columns):
            mark = decimal_mark(cells[index] for _, cells in sheet.rows.values()) or usual_mark
            for name, (number, cells) in sheet.rows.items():
                cell = cells[index]
                value = parse_number(cell, mark or ".")
                if mark is None and value is not None and "," in cell:
                    raise InputError(
                        f"row {number}, column {quote(column)}: {quote(cell)} may have a decimal comma "
                        "or a thousands separator; write it with a decimal point and no separator"
                    )
                values[name][column] = cell if value is None else value
        return values


def read_descriptions(path: Path, classes: Sequence[str] = ()) -> dict[str, str]:
    """Each class's sentence. A class whose cell is empty has none."""
    with blaming(path):
        cells = _one_column(path, classes, "description")
    return {name: " ".join(text.split()) for name, (_, text) in cells.items() if text}


def read_split(path: Path, classes: Sequence[str]) -> dict[str, str]:
    """Each class's `train`, `val` or `test`."""
    with blaming(path):
        cells = _one_column(path, classes, "split")
        for number, word in cells.values():
            if loose(word) not in SPLIT_WORDS:
                raise InputError(f"row {number}, column 'split': {quote(word)} is not train, val or test")
    return {name: SPLIT_WORDS[loose(word)] for name, (_, word) in cells.items()}


def _one_column(path: Path, classes: Sequence[str], wanted: str) -> dict[str, tuple[int, str]]:
    sheet = _read(path, classes, wanted)
    named = [loose(column) for column in sheet.columns]
    if "" in named[1:]:
        number = next(n for n, cells in sheet.rows.values() if cells[named.index("", 1)])
        raise InputError(f"row {number} has more cells than the header; put text with commas in quotes")
    if wanted not in named and len(named) > 1:
        raise InputError(f"no column is called {wanted!r}; the header has {listing(sheet.columns)}")
    index = named.index(wanted) if wanted in named else 0
    return {name: (number, cells[index]) for name, (number, cells) in sheet.rows.items()}


def _read(path: Path, classes: Sequence[str], subject: str) -> _Sheet:
    table, known = read_table(path), Matcher(classes)
    start = _header_row(table)
    (_, header), *below = with_header(path, without_index(table, start), start, known, subject)
    key = _name_column(header, below, known)

    # Titles, footnotes and row numbers may have opened columns that are no part of the table.
    body = [row for row in below if row[1] != header and not _is_remark(row[1], key, known)]
    if remarks := [cells[0] for _, cells in below if _is_remark(cells, key, known)]:
        log.warning("%s: left out rows with no values: %s", path, listing(remarks))
    if body and not body[0][1][key] and all(parse_number(cell) is None for cell in body[0][1]):
        del body[0]  # Units, under the header.
    used = [i for i, title in enumerate(header) if i != key and (title or (i > key and any(row[i] for _, row in body)))]
    if not used or not body:
        raise InputError("expected a header and one row a class, with the class's name and its values")
    rows: dict[str, Row] = {}
    for number, cells in body:
        if not cells[key]:
            raise InputError(f"row {number} has no class name")
        name = known.find(cells[key]) or canonical(cells[key])
        values = [cells[i] for i in used]
        earlier, earlier_values = rows.setdefault(name, (number, values))
        if earlier_values != values:
            raise InputError(f"rows {earlier} and {number} both name {quote(name)}, with different values")
    return _Sheet([" ".join(header[i].split()) for i in used], rows)


def _header_row(table: list[Row]) -> int:
    """The row that says `class`, or else the first that is as full as most rows, less its corner."""
    filled = [sum(map(bool, cells)) for _, cells in table]
    usual = Counter(filled).most_common(1)[0][0]
    full = [i for i, (_, cells) in enumerate(table) if filled[i] + (not cells[0]) >= max(usual, 2)]
    titled = [i for i in full[:5] if "class" in map(loose, table[i][1])]
    return (titled or full or [0])[0]


def _name_column(header: list[str], body: list[Row], known: Matcher) -> int:
    """The first column, unless the header or the known names point to another."""
    titles = [loose(title) for title in header]
    if "class" in titles:
        return titles.index("class")
    titled = [titles.index(title) for title in NAME_TITLES if title in titles]
    are_ids = all(cells[0].isdecimal() for _, cells in body)
    candidates = [*titled * are_ids, 0, *titled, *range(len(header))]
    return next((i for i in candidates if any(known.find(cells[i]) for _, cells in body)), candidates[0])


def _is_remark(cells: list[str], key: int, known: Matcher) -> bool:
    """A line of text on its own, such as a footnote or a section's title."""
    return sum(map(bool, cells)) == 1 and bool(cells[0]) and not known.find(cells[key])
