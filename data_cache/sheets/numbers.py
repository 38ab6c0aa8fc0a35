"""Numbers as spreadsheets write them: `1,5`, `1 234.5`, `62%`, `(3)`."""

import re
import unicodedata
from collections.abc import Iterable

_DECORATION = re.compile(r"[\s'\u2019%$\u20ac\u00a3]")
_ACCOUNTING_NEGATIVE = re.compile(r"^\((.+)\)$|^(.+)-$")
_PATTERNS = {
    ".": re.compile(r"[+-]?(([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII),
    ",": re.compile(r"[+-]?(([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d*)?|,\d+)([eE][+-]?\d+)?", re.ASCII),
}


def parse_number(text: str, decimal: str = ".") -> float | None:
    """The value of `text` with that decimal mark, or None if it is no number."""
    pattern = _PATTERNS[decimal]
    if not pattern.fullmatch(text):
        text = _DECORATION.sub("", unicodedata.normalize("NFKC", text)).replace("\u2212", "-")
        text = _ACCOUNTING_NEGATIVE.sub(r"-\1\2", text)
        if not pattern.fullmatch(text):
            return None
    return float(text.replace(",", "") if decimal == "." else text.replace(".", "").replace(",", "."))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark shown by the first cell that reads only one way. `1,234` shows nothing."""
    for cell in cells:
        marks = [mark for mark in _PATTERNS if parse_number(cell, mark) is not None]
        if len(marks) == 1:
            return marks[0]
    return None
