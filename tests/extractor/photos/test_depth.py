import io

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from data_cache.cache.hdf5 import read_cache
from extractor.backbones.spec import BackboneChoice, BackboneSpec
from extractor.photos.decoding import decode
from extractor.photos.depth import range_for
from extractor.photos.finding import find_photos
from extractor.photos.measuring import stored_depth, stored_ranges
from extractor.photos.preprocessing import Preprocessing
from hallucinator import InputError, extract
from tests.helpers import encoded, picture

STEPS = Preprocessing(32)
COLOUR = np.array(picture(size=(32, 32)))
COLOUR[0, 0], COLOUR[0, 1] = 0, 255
GREY = COLOUR[..., 0]


def tiff(samples, **options):
    tifffile.imwrite(buffer := io.BytesIO(), samples, **options)
    return buffer.getvalue()


def assert_looks_like(data, pixels, steps=STEPS, within=1):
    assert np.abs(decode(data, steps).astype(int) - np.atleast_3d(pixels)).max() <= within


@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [
        *(("float32", low, high) for low, high in ((0, 1), (-1, 1), (0, 255), (0, 4095), (290, 310), (0, 3e-6))),
        ("float16", 0, 1),
        ("float64", -40, 60),
        ("int8", -128, 127),
        ("int16", -32768, 32767),
        ("int16", -1000, 3000),
        ("int32", 0, 255),
        ("int32", 0, 65535),
        ("uint32", 0, 4e9),
    ],
)
def test_wide_samples_look_as_in_a_viewer(pixels, kind, low, high):
    values = low + pixels / 255 * (high - low)
    samples = (values if "float" in kind else values.round()).astype(kind)
    assert_looks_like(tiff(samples, photometric="rgb" if pixels.ndim == 3 else None, compression="lzw"), pixels)


def test_other_ways_to_store_a_picture_look_the_same():
    deep, planes = GREY.astype(np.uint16) * 257, np.moveaxis(COLOUR, 2, 0).astype(np.uint16) * 257
    assert_looks_like(tiff(65535 - deep, photometric="miniswhite", byteorder=">"), GREY)
    assert_looks_like(tiff(np.rot90(deep), extratags=[(274, "H", 1, 6)]), GREY)
    assert_looks_like(tiff(planes, photometric="rgb", planarconfig="separate", bigtiff=True), COLOUR)
    assert_looks_like(tiff(COLOUR, photometric="minisblack", planarconfig="contig"), COLOUR)
    assert_looks_like(Image.fromarray(np.float32(GREY) * 16.06), GREY)
    assert_looks_like(b"P5 32 32 4095 " + (GREY * 16.05).astype(">u2").tobytes(), GREY)
    for format in ("PPM", "JPEG2000"):
        for pixels in (GREY, COLOUR):
            assert_looks_like(encoded(Image.fromarray(pixels), format), pixels, within=0)


@pytest.mark.parametrize("hole", [np.nan, -3e38, -9999, 1e9])
def test_holes_and_hot_pixels_leave_the_rest_alone(hole):
    samples, expected = np.tile(np.float32(GREY) / 255, (2, 2)), np.tile(GREY, (2, 2))
    samples[5, 5], expected[5, 5] = hole, 255 * (hole > 0)
    assert_looks_like(tiff(samples), expected, Preprocessing(64))


def test_a_geotiffs_no_data_value_is_black():
    samples, expected = GREY.astype(np.int16), GREY.copy()
    samples[9:20], expected[9:20] = -32768, 0
    assert_looks_like(tiff(samples, extratags=[(42113, "s", 0, "-32768")]), expected)


@pytest.mark.parametrize("format", ["PNG", "WEBP", "JPEG"])
@pytest.mark.parametrize("exif", [b"garbage", b"Exif\0\0II*\0\xff\xff\xff\xff", b"Exif\0\0XX*\0\x08\0\0\0"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_broken_exif_does_not_spoil_a_good_photo(format, exif):
    assert_looks_like(encoded(picture(), format, exif=exif), decode(encoded(picture(), format), STEPS), within=0)


def test_what_has_no_right_reading_is_refused_by_name():
    with tifffile.TiffWriter(raw := io.BytesIO()) as writer:
        writer.write(COLOUR, subfiletype=1, subifds=1)
        writer.write(np.zeros((64, 64), np.uint16), photometric="cfa")
    bands = tiff(np.zeros((8, 8, 13), np.uint16), photometric="minisblack", planarconfig="contig")
    for data, message in [
        (raw.getvalue(), "raw file"),
        (b"FUJIFILMCCD-RAW 0201", "raw file"),
        (bands, "has 13 bands"),
        (tiff(np.full((8, 8), np.nan, np.float32)), "no numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            decode(data, STEPS)


def test_a_raw_file_beside_its_jpeg_is_passed_over(tmp_path):
    for name in ("1.NEF", "1.jpg", "2.NEF"):
        (tmp_path / name).touch()
    assert find_photos(tmp_path) == ["1.jpg", "2.NEF"]


def test_a_data_set_is_scaled_as_one_and_its_fingerprint_says_how(tmp_path):
    for name, scale in (("bright", 4095), ("dim", 1023)):
        (tmp_path / name).write_bytes(tiff(np.float32(GREY) / 255 * scale))
    assert stored_depth(tmp_path / "dim") == 0
    steps = Preprocessing(32, ranges=stored_ranges(tmp_path.iterdir()))
    assert_looks_like((tmp_path / "dim").read_bytes(), GREY // 4, steps)
    with pytest.raises(InputError, match="but the data set's from 0 to 4095"):
        decode(tiff(np.float32(GREY) * 1e4), steps)
    spec = BackboneSpec("net", "", 1, 32, steps).changed(ranges=(*steps.ranges, ("int32rgb", -2e20, 1e-7)))
    assert "+" not in spec.fingerprint
    assert BackboneChoice.of_fingerprint(spec.fingerprint).applied_to(spec.changed(ranges=())) == spec


@given(st.floats(-1e20, 1e20), st.floats(1e-3, 1e3))
def test_any_values_fill_a_fair_part_of_their_range(least, share):
    most = least + max(abs(least), 1e-9) * share
    low, high = range_for((least, most))
    assert 1 / 8 <= (most - least) / (high - low) <= 1.1
    assert low - 0.051 * (high - low) <= least <= most <= high + 0.051 * (high - low)


def test_extract_keeps_the_scale_and_refuses_photos_that_are_all_alike(badges, tmp_path):
    for name, value in (("a", 0.2), ("b", 0.9)):
        (tmp_path / "photos" / name).mkdir(parents=True)
        (tmp_path / "photos" / name / "1.tif").write_bytes(tiff(np.float32(GREY) / 255 * value))
    for embedded in (2, 0):
        assert extract(tmp_path / "photos", tmp_path / "c.h5", backbone=badges / "backbone").embedded == embedded
    assert ",float32:0.0:1.0@" in read_cache(tmp_path / "c.h5").source.fingerprint
    for name in "ab":
        (tmp_path / "photos" / name / "1.tif").write_bytes(tiff(GREY * 0, description=name))
    with pytest.raises(InputError, match=r"every photo in .* gives the same vector"):
        extract(tmp_path / "photos", tmp_path / "c.h5", backbone=badges / "backbone")
