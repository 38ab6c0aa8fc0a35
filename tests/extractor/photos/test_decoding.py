import io
import subprocess
import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import torch
from PIL import Image, ImageCms, ImageOps

from data_cache.common.errors import InputError
from extractor.photos.decoding import decode
from extractor.photos.measuring import stored_depth
from extractor.photos.preprocessing import Preprocessing
from extractor.photos.sources import photo_list, read_photo
from tests.helpers import encoded, picture

STEPS = Preprocessing(32)
UPRIGHT = picture()
STORED_AS = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # The transpose that each EXIF orientation undoes.

pillow_heif.register_heif_opener()  # For the tests to write HEIF.


def difference(data, reference=UPRIGHT, steps=STEPS):
    return np.abs(decode(data, steps).astype(int) - decode(reference, STEPS)).mean()


def tagged(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return UPRIGHT.transpose(STORED_AS[orientation]), exif


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_every_exif_orientation_comes_out_upright(orientation, format):
    stored, exif = tagged(orientation)
    data = encoded(stored, format, exif=exif.tobytes())
    assert difference(data) < (0.01 if format in ("PNG", "TIFF") else 5)
    assert difference(Image.open(io.BytesIO(data))) < 5
    assert difference(ImageOps.exif_transpose(Image.open(io.BytesIO(data)))) < 5


@pytest.mark.parametrize(
    ("format", "mode"),
    [("BMP", "RGB"), ("GIF", "P"), ("PNG", "P"), ("JPEG", "CMYK"), ("TIFF", "CMYK"), ("PNG", "RGBA")],
)
def test_other_formats_and_colour_modes_look_the_same(format, mode):
    reference = UPRIGHT.quantize().convert("RGB") if mode == "P" else UPRIGHT
    assert difference(encoded(UPRIGHT.quantize() if mode == "P" else UPRIGHT.convert(mode), format), reference) < 4


def test_phone_jpegs_grey_and_single_pixels_are_read():
    assert difference(encoded(UPRIGHT, "MPO", save_all=True, append_images=[picture(1)])) < 4
    assert difference(encoded(UPRIGHT.resize((3000, 2000)), "JPEG", progressive=True)) < 4
    assert difference(encoded(UPRIGHT.convert("L")), UPRIGHT.convert("L").convert("RGB")) == 0
    assert (decode(encoded(Image.new("RGB", (1, 1), (9, 8, 7))), STEPS) == (9, 8, 7)).all()


def test_an_embedded_colour_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"@@@@").replace(b"bXYZ", b"rXYZ").replace(b"@@@@", b"bXYZ")
    assert difference(encoded(Image.merge("RGB", UPRIGHT.split()[::-1]), icc_profile=swapped)) < 1
    assert difference(encoded(UPRIGHT, icc_profile=b"not a profile")) == 0


@pytest.mark.parametrize("kind", ["RGBA", "LA", "palette", "gif", "colour key", "deep"])
def test_any_transparency_lies_on_white(kind):
    mask = Image.new("L", (32, 32))
    mask.paste(255, (8, 8, 24, 24))
    black, indexed = Image.new("L", mask.size), mask.point(lambda value: value // 255).convert("P")
    indexed.putpalette([0, 0, 1, 0, 0, 0])
    data = {
        "RGBA": lambda: encoded(Image.merge("RGBA", [black] * 3 + [mask])),
        "LA": lambda: encoded(Image.merge("LA", [black, mask])),
        "palette": lambda: encoded(indexed, transparency=0),
        "gif": lambda: encoded(indexed, "GIF", transparency=0),
        "colour key": lambda: encoded(indexed.convert("RGB"), transparency=(0, 0, 1)),
        "deep": lambda: imagecodecs.png_encode(np.dstack([black] * 3 + [mask]).astype(np.uint16) * 257),
    }[kind]()
    assert difference(data, ImageOps.invert(mask)) == 0


@pytest.mark.parametrize("encode", [imagecodecs.png_encode, imagecodecs.tiff_encode])
@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("depth", [10, 12, 16])
def test_camera_data_in_16_bit_files_is_scaled_by_the_data_sets_depth(tmp_path, encode, mode, depth):
    image = UPRIGHT.convert(mode)
    samples = (np.asarray(image) / 255 * (2**depth - 1)).round().astype(np.uint16)
    (tmp_path / "photo").write_bytes(data := bytes(encode(samples)))
    assert stored_depth(tmp_path / "photo") == depth
    assert difference(data, image, Preprocessing(32, bit_depth=depth)) == 0
    with pytest.raises(InputError, match=f"holds {depth}-bit data, but the data set's depth is 8"):
        decode(data, Preprocessing(32, bit_depth=8))


def test_a_crop_loses_the_edges_that_squash_and_pad_keep():
    image = Image.new("RGB", (128, 32), "blue")
    image.paste("red", (0, 0, 16, 32))
    crop, squash, pad = (decode(image, Preprocessing(32, framing)) for framing in ("crop", "squash", "pad"))
    assert [tuple(each[16, 0]) for each in (crop, squash, pad)] == [(0, 0, 255), (255, 0, 0), (255, 0, 0)]
    assert (pad[0] == 255).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF"])
def test_half_a_photo_is_refused(format):
    data = encoded(picture(size=(400, 300)), format)
    with pytest.raises(InputError, match=r"cut short|not a readable photo"):
        decode(data[: len(data) // 2], STEPS)


@pytest.mark.parametrize(("data", "message"), [(b"", "empty"), (b"notes", "not a readable photo")])
def test_what_is_no_photo_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        decode(data, STEPS)


def test_importing_and_decoding_change_nothing_for_the_rest_of_the_process(tmp_path):
    (tmp_path / "phone").write_bytes(encoded(UPRIGHT, "HEIF"))
    script = """
import io, pathlib, sys, warnings, imagecodecs, numpy, pillow_heif
from PIL import Image, ImageCms
Image.init()
Image.MAX_IMAGE_PIXELS = 5000  # So that Pillow would warn about a small photo, as it does about 100 megapixels.
warnings.simplefilter("error")
state = lambda: (list(warnings.filters), list(Image.OPEN), Image.MAX_IMAGE_PIXELS)
before = state()
from extractor.photos.decoding import Preprocessing, decode
decode(pathlib.Path("phone").read_bytes(), Preprocessing(8))
assert state() == before and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_arrays_tensors_and_open_files_are_photos(mode):
    pixels, file = np.array(image := UPRIGHT.convert(mode)), io.BytesIO()
    image.save(file, "PNG")
    for photo in (pixels, np.atleast_3d(pixels), np.asfortranarray(pixels), torch.from_numpy(pixels), file, file):
        (only,) = photo_list(photo)
        assert difference(read_photo(only), image) == 0
    stack = np.stack([np.atleast_3d(pixels)] * 2)
    assert [len(photo_list(many)) for many in (stack, torch.from_numpy(stack), np.array(["a.png", "b.png"]))] == [2] * 3


@pytest.mark.parametrize(
    ("photo", "message"),
    [
        (np.zeros((8, 8, 3)), "must be uint8, from 0 to 255, not float64"),
        (torch.zeros(8, 8, 3, dtype=torch.bfloat16), "not bfloat16"),
        (torch.zeros(3, 8, 8, dtype=torch.uint8), r"not \(3, 8, 8\); move the channels last"),
        (np.zeros((0, 8), np.uint8), r"not \(0, 8\)"),
        (np.zeros(8, np.uint8), r"not \(8,\)"),
        (io.StringIO("text"), "open it with mode 'rb'"),
        (io.TextIOWrapper(io.BytesIO(b"\xff\xd8"), "utf-8"), "open it with mode 'rb'"),
        ((closed := io.BytesIO(), closed.close())[0], "closed"),
        ([[0]], "a photo is a path, .* not list"),
    ],
)
def test_what_cannot_be_taken_for_a_photo_is_refused_with_the_cause(photo, message):
    with pytest.raises(InputError, match=message):
        read_photo(photo)
