import h5py
import numpy as np
import pytest
import scipy.io

from data_cache.cache.hdf5 import read_cache
from data_cache.cache.indexing import SheetPaths
from data_cache.common.errors import InputError
from data_cache.importers.files import import_files


def imported(*files, **options):
    import_files(files, files[0].with_name("cache.h5"), SheetPaths(), **options)
    return read_cache(files[0].with_name("cache.h5"))


def save_v73(path, arrays):
    """As MATLAB does: HDF5 after a 512-byte header, arrays transposed, and text in referenced UTF-16."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for key, array in arrays.items():
            if array.dtype == object:
                texts = [np.array([[ord(c)] for c in str(np.ravel(name)[0])], np.uint16) for name in array.ravel()]
                references = [file.create_dataset(f"#refs#/{n}", data=text).ref for n, text in enumerate(texts)]
                file.create_dataset(key, data=[references], dtype=h5py.ref_dtype)
            else:
                file[key] = array.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def test_npz_files_are_joined_and_fingerprinted_by_content(tmp_path):
    np.savez(tmp_path / "a.npz", features=np.ones((2, 3), np.float16), labels=[7, 7], holdout=[True, False])
    np.savez(tmp_path / "b.npz", features=np.full((1, 3), 2), labels=np.array([b"NA"]))
    cache = imported(tmp_path / "a.npz", tmp_path / "b.npz")
    assert (cache.index.class_names, cache.index.labels.tolist()) == (["7", "NA"], [0, 0, 1])
    assert cache.index.holdout.tolist() == [True, False, False]
    assert cache.source.fingerprint != imported(tmp_path / "a.npz").source.fingerprint
    assert imported(tmp_path / "a.npz", source="clip").source.fingerprint == "clip"


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": [[1.0]]}, "no array called 'labels'"),
        ({"features": [[1.0]], "labels": ["a", "b"]}, "2 entries for 1 vectors"),
        ({"features": [[1.0], [np.nan]], "labels": ["a", "b"]}, "vector 1 holds NaN"),
        ({"features": [[1.0]], "labels": np.array(["a"], object)}, "not as objects"),
    ],
)
def test_a_faulty_npz_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=f"a.npz: .*{message}"):
        imported(tmp_path / "a.npz")


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
@pytest.mark.parametrize(("name", "n_unseen"), [("CUB", 50), ("AWA1", 10), ("AWA2", 10), ("APY", 12)])
def test_the_real_xlsa17_splits_are_read_with_their_traps(real_data, tmp_path, name, n_unseen, save):
    splits = {k: v for k, v in scipy.io.loadmat(real_data / "xlsa17" / name / "att_splits.mat").items() if k[0] != "_"}
    rows = {key: value.ravel().astype(int) - 1 for key, value in splits.items() if key.endswith("_loc")}
    names = [str(cell[0]) for cell in splits["allclasses_names"].ravel()]
    n_rows, n_val = max(part.max() for part in rows.values()) + 1, 5
    labels = n_unseen + n_val + np.arange(n_rows) % (len(names) - n_unseen - n_val)
    for key, first, count in (("val_loc", n_unseen, n_val), ("test_unseen_loc", 0, n_unseen)):
        labels[rows.get(key, [])] = first + np.arange(len(rows.get(key, []))) % count
    features = np.random.default_rng(0).random((n_rows, 4))
    save(tmp_path / "res101.mat", {"features": features.T, "labels": (labels[:, None] + 1).astype(np.uint8)})
    save(tmp_path / "att_splits.mat", splits)

    cache = imported(tmp_path / "att_splits.mat", tmp_path / "res101.mat")
    index = cache.index
    assert np.allclose(cache.features, features)
    assert [index.class_names[label] for label in index.labels] == [names[label] for label in labels]
    assert {index.class_names[number] for number in index.classes("test")} == set(names[:n_unseen])
    assert len(index.classes("val")) == n_val if "val_loc" in rows else len(index.classes("val")) >= 2
    assert np.array_equal(np.flatnonzero(index.holdout), np.sort(rows["test_seen_loc"]))
    assert np.allclose(index.attributes.values[index.class_names.index(names[1])], splits["original_att"][:, 1])


def test_half_of_an_xlsa17_pair_or_a_damaged_one_is_refused(tmp_path):
    scipy.io.savemat(tmp_path / "res101.mat", {"features": np.ones((2, 3)), "labels": np.ones((3, 1))})
    with pytest.raises(InputError, match=r"give both res101\.mat and att_splits\.mat"):
        imported(tmp_path / "res101.mat")
    (tmp_path / "res101.mat").write_text("some other file")
    with pytest.raises(InputError, match="not a MATLAB file"):
        imported(tmp_path / "res101.mat")
