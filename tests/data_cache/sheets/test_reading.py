import csv
import io
import unicodedata

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_cache.cache.indexing import ClassFacts, SheetPaths
from data_cache.common.errors import InputError
from data_cache.sheets import table
from data_cache.sheets.numbers import parse_number
from data_cache.sheets.reading import read_attributes, read_descriptions, read_split

CLASSES = ["wren", "Blue_Jay", "café"]
CLEAN = "class,weight,size\nwren,9.5,1200\nBlue_Jay,85,3\ncafé,0.25,-4\n"
RIGHT = {
    "wren": {"weight": 9.5, "size": 1200},
    "Blue_Jay": {"weight": 85, "size": 3},
    "café": {"weight": 0.25, "size": -4},
}


@pytest.fixture
def sheet(tmp_path):
    def write(content):
        (path := tmp_path / "sheet.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def facts(path, classes=CLASSES):
    return ClassFacts().with_sheets(SheetPaths(attributes=path), classes)


SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "european thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": "\n,,\n" + CLEAN.replace("\n", "\n,,\n"),
    "title": "Birds of the garden,,\nExported,2 May,\n\n" + CLEAN,
    "footnote": CLEAN + "Source: our own scales\n",
    "units row": CLEAN.replace("size\n", "size\n,(g),(mm)\n"),
    "accounting": CLEAN.replace("-4", "(4)").replace("85", "85%"),
    "row numbers": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "spaces": CLEAN.replace(",", " , "),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "letter case": CLEAN.replace("class", "CLASS").replace("wren", "Wren").replace("Blue_Jay", "blue jay"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "column order": "size,class,weight\n1200,wren,9.5\n3,Blue_Jay,85\n-4,café,0.25\n",
    "unnamed corner": CLEAN.removeprefix("class"),
    "pandas twice": "".join(
        f"{n - 1 if n else ''},{n - 1 if n else 'Unnamed: 0'},{line}\n" for n, line in enumerate(CLEAN.splitlines())
    ),
    "columns of spaces": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "identical repeat": CLEAN + "wren,9.5,1200\n",
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_sheet_reads_the_same_however_it_was_saved(sheet, way):
    assert read_attributes(sheet(SAVED_AS[way]), CLASSES) == RIGHT


def test_a_workbook_reads_as_it_looks(sheet):
    book = openpyxl.Workbook()
    for row in (["Our birds"], [], ["class", "share", "ringed"], [7, 0.62, True], ["wren", 0.1, False]):
        book.active.append(row)
    book.active["B4"].number_format = book.active["B5"].number_format = "0%"
    book.save(buffer := io.BytesIO())
    read = facts(sheet(buffer.getvalue()), ["007", "wren"])
    assert {name: row.tolist() for name, row in read.attributes.items()} == {"007": [62, 1], "wren": [10, 0]}


def test_names_that_look_like_numbers_or_missing_values_are_kept(sheet):
    names = ["NA", "nan", "None", "007", "7", "1e5", "AC/DC", "鳥", "=1+1"]
    rows = "".join(f"{name},{number}\n" for number, name in enumerate(names))
    assert read_attributes(sheet("class,x\n" + rows), names) == {name: {"x": n} for n, name in enumerate(names)}


def test_a_name_with_a_slash_finds_the_folder_that_cannot_hold_one(sheet):
    assert list(read_attributes(sheet("class,x\nAC/DC,1\n"), ["AC_DC"])) == ["AC_DC"]


def test_yes_no_and_category_columns_become_numbers_and_notes_are_left_out(sheet):
    read = facts(
        sheet("class,wild,colour,note\na,Yes,red,one\nb,no,Blue,two\nc,TRUE,RED.,\nd,n,blue,four\n"), list("abcd")
    )
    assert read.schema.names == ["wild", "colour=blue", "colour=red"]
    assert np.array(list(read.attributes.values())).tolist() == [[1, 0, 1], [0, 1, 0], [1, 0, 1], [0, 1, 0]]
    assert read.schema.by_name({"COLOUR": "Red", "wild": True, "note": "any"}) == {"wild": 1, "colour": "red"}
    with pytest.raises(InputError, match="'colour' must be one of 'blue', 'red'"):
        read.schema.by_name([1, "green"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("85", ""), "row 'Blue_Jay'.*'weight' is empty"),
        (CLEAN.replace("85", "NaN"), "row 'Blue_Jay'.*'weight' is empty"),
        (CLEAN.replace("85", "heavy"), "row 'Blue_Jay'.*'weight' must be a plain number"),
        (CLEAN.replace("85", "1e99"), "row 'Blue_Jay'.*'weight' is NaN, infinite or beyond"),
        ("class,w\nwren,9 g\nBlue_Jay,85 g\ncafé,3 g\n", "'w' must be a plain number"),
        (CLEAN + "wren,1,1\n", "rows 2 and 5 both name 'wren'"),
        (CLEAN + ",1,1\n", "row 5 has no class name"),
        (CLEAN.replace("size", "weight"), "the header repeats 'weight'"),
        (CLEAN.replace("85,3", "85,3,4"), "row 3 has a cell under no column name"),
        ('class,w\nwren,"1,200"\nBlue_Jay,85\n', "row 2, column 'w'.*decimal comma or a thousands"),
        ("1 2\n3 4\n", "its rows have no class names"),
        ("class,w\nrobin,1\n", "no row names a class"),
        ("", "the sheet is empty"),
        (b"\xd0\xcf\x11\xe0\0\0\0", "not a CSV, TSV or xlsx file"),
        (b"PK\3\4 cut short", "not a readable xlsx file"),
    ],
)
def test_a_faulty_sheet_is_refused_with_the_place(sheet, content, message):
    with pytest.raises(InputError, match=f"sheet.csv: .*{message}"):
        facts(sheet(content))


def test_unmatched_equal_and_zero_rows_are_reported_and_handled(sheet, caplog):
    read = facts(sheet("class,x,y\na,1,2\nb,1,2\nc,0,0\nstray,3,3\n"), list("abcd"))
    assert list(read.attributes) == list("abc")
    for report in ("no row for 'd'", "left out: 'stray'", "equal rows to 'a', 'b'", "only zeros for 'c'"):
        assert report in caplog.text


def test_splits_and_descriptions_find_their_column(sheet):
    assert read_split(sheet("Split;Class\nTrain;a\n validation ;b\n"), ["a", "b"]) == {"a": "train", "b": "val"}
    assert read_descriptions(sheet('id,class,description\n1,a,"small, brown;\nloud"\n2,b,\n')) == {
        "a": "small, brown; loud"
    }
    with pytest.raises(InputError, match="row 2, column 'split': 'dev' is not"):
        read_split(sheet("class,split\na,dev\n"), ["a"])
    with pytest.raises(InputError, match="row 3 has more cells than the header"):
        read_descriptions(sheet("class,description\na,plain\nb,small, brown\nc,plain\n"))


@pytest.mark.parametrize("classes", [[], ["ant", "bee"], ["0", "ant", "bee"]])
@pytest.mark.parametrize("title", ["name", "insect"])
def test_a_pandas_index_is_not_taken_for_the_names(sheet, classes, title):
    assert read_attributes(sheet(f",{title},x\n0,ant,6\n1,bee,5\n"), classes) == {"ant": {"x": 6}, "bee": {"x": 5}}


def test_an_index_of_digit_classes_is_their_names(sheet):
    assert read_attributes(sheet(",x,y\n0,1,2\n1,3,4\n")) == {"0": {"x": 1, "y": 2}, "1": {"x": 3, "y": 4}}


@pytest.mark.parametrize("classes", [[], ["ant", "bee"]])
def test_a_sheet_without_a_header_keeps_its_first_class(sheet, classes):
    assert read_descriptions(sheet("ant,small and dark\nbee,striped\n"), classes)["ant"] == "small and dark"
    assert read_split(sheet("ant,train\nbee,test\n"), classes) == {"ant": "train", "bee": "test"}
    assert read_attributes(sheet("ant,6,no\nbee,5,no\n"), classes)["ant"] == {"attribute 1": 6, "attribute 2": "no"}
    assert list(read_descriptions(sheet("Klasse,Beschreibung\nant,klein\n"), classes)) == ["ant"]


def test_a_bare_matrix_takes_its_names_from_the_lists_beside_it(sheet, tmp_path):
    (tmp_path / "classes.txt").write_text("     1\tantelope\n     2\tgrizzly+bear\n")
    (tmp_path / "predicates.txt").write_text("1 black\n2 white\n3 blue\n")
    read = read_attributes(sheet("  -1.00  12.34   0.00\n  39.25   1.39   0.00\n"), ["antelope", "grizzly+bear"])
    assert read["grizzly+bear"] == {"black": 39.25, "white": 1.39, "blue": 0}
    assert len(read) == 2


def test_a_sheet_with_too_many_cells_is_refused(sheet):
    with pytest.raises(InputError, match="at most 5,000,000 cells"):
        read_attributes(sheet("," * (table.MAX_CELLS + 1)))


@given(st.floats(-1e9, 1e9))
def test_a_number_reads_back_under_either_convention(value):
    english = f"{value:,.3f}"
    assert parse_number(english) == parse_number(english.translate(str.maketrans(",.", ".,")), ",") == round(value, 3)


@given(st.text(st.characters(categories=["L", "N", "P"]), min_size=1, max_size=12), st.sampled_from(",;\t"))
def test_any_class_name_survives_any_delimiter(tmp_path_factory, name, delimiter):
    name, path = f"x{name}", tmp_path_factory.getbasetemp() / "any.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([["class", "a"], [name, "1.5"]])
    assert read_attributes(path, [name]) == {name: {"a": 1.5}}
