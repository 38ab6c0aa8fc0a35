import unicodedata

import pytest

from data_cache.cache.indexing import SheetPaths
from data_cache.common.errors import InputError
from extractor.photos.folders import scan
from tests.helpers import encoded, picture, write_photos


def index_of(root):
    folder = scan(root)
    return folder.index(folder.facts(SheetPaths()), {}, 0)[1]


def test_litter_makes_no_class_or_row_and_is_counted(tmp_path, caplog):
    write_photos(tmp_path, "ab", 1)
    photo = encoded(picture())
    litter = ["a/._0.png", "a/.hidden/x.png", "__MACOSX/a/x.png", "a/@eaDir/x.png", "loose.png"]
    for name in [*litter, "a/nested/deep/1.PNG", "b/no_suffix", "b/wrong.jpg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(photo)
    (tmp_path / "a/notes.txt").write_text("notes")
    (tmp_path / "empty").mkdir()
    for link, target in {"a/up": "..", "a/self": "self", "a/across": "../b", "b/gone.png": "nowhere"}.items():
        (tmp_path / link).symlink_to(target)
    assert scan(tmp_path).paths == ["a/0.png", "a/nested/deep/1.PNG", "b/0.png", "b/no_suffix", "b/wrong.jpg"]
    assert "Ignored 9 files and folders" in caplog.text
    assert "1 photos that are in no class, such as loose.png" in caplog.text


def test_links_to_photos_elsewhere_are_followed(tmp_path):
    write_photos(tmp_path / "store", "a", 2)
    (tmp_path / "images").mkdir()
    (tmp_path / "images/wren").symlink_to(tmp_path / "store/a")
    assert scan(tmp_path / "images").paths == ["wren/0.png", "wren/1.png"]


def test_class_names_are_kept_exactly(tmp_path):
    names = ["007", "NA", "blue jay", unicodedata.normalize("NFD", "café"), "鳥"]
    assert index_of(write_photos(tmp_path, names, 1)).class_names == names


def test_train_and_test_folders_that_divide_each_class_are_merged(tmp_path):
    write_photos(tmp_path / "train", "abc", 3)
    write_photos(tmp_path / "test", "abc", 1)
    index = index_of(tmp_path)
    assert index.class_names == list("abc")
    assert index.holdout.tolist() == [True] * 3 + [False] * 9


def test_train_and_test_folders_that_divide_the_classes_are_the_split(tmp_path):
    for part, classes in {"train": "ab", "val": "c", "test": "d"}.items():
        write_photos(tmp_path / part, classes)
    assert (index_of(tmp_path).class_split, index_of(tmp_path).split_given) == (["train", "train", "val", "test"], True)


def test_unlabelled_test_photos_make_no_class(tmp_path):
    write_photos(tmp_path / "train", "ab")
    write_photos(tmp_path, ["test"])
    assert index_of(tmp_path).class_names == ["a", "b"]


def test_a_folder_without_classes_shows_the_layout(tmp_path):
    picture().save(tmp_path / "photo.png")
    with pytest.raises(InputError, match=r"class_name/photo\.jpg"):
        scan(tmp_path)
