"""Answers as a CSV file that a spreadsheet opens rightly."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from data_cache.common.atomic import check_file_target, check_replaceable, replacing
from hallucinator.labelling.heap import Answer

_COLUMNS = ("path", "label", "probability", "unknown", "second_label", "second_probability")


def check_sheet_target(path: Path, *, overwrite: bool = False) -> None:
    """Refuse, before the work, to replace anything but an earlier sheet of answers."""
    check_file_target(path)
    if not overwrite:
        check_replaceable(path, "sheet of answers", ",".join(_COLUMNS[:4]))


def write_sheet(path: Path, answers: Iterable[Answer]) -> None:
    """UTF-8 with a byte order mark, without which Excel misreads accents."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        (sheet := csv.writer(file)).writerow(_COLUMNS)
        for photo, found in answers:
            first, *others = ([_text(each["label"]), f"{each['probability']:.4f}"] for each in found["top"][:2])
            second = others[0] if others else ["", ""]
            sheet.writerow([_text(str(photo)), *first, str(found["unknown"]).lower(), *second])


def _text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell
