"""The quickstart reads every kind of picture as a viewer shows it."""

import runpy

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms
from support import ROOT

read_photo = runpy.run_path(str(ROOT / "examples/photos.py"))["read_photo"]

GREY = np.linspace(0, 1, 24 * 40).reshape(24, 40)
COLOURS = np.dstack([GREY, GREY[::-1], GREY[:, ::-1]])
PICTURE = Image.fromarray((255 * COLOURS).round().astype("u1"))


def assert_shows(path, expected, tolerance=0.005):
    image = read_photo(path)
    assert (image.mode, image.size) == ("RGB", expected.shape[1::-1])
    assert abs(np.asarray(image) / 255 - np.atleast_3d(expected)).mean() < tolerance


@pytest.mark.parametrize(
    ("name", "pixels", "expected"),
    [
        ("half.png", (32767 * GREY).astype("u2"), GREY / 2),
        ("twelve_bits.png", (4095 * GREY).astype("u2"), GREY),
        ("black.png", (0 * GREY).astype("u2"), 0 * GREY),
        ("deep.pgm", (65535 * GREY).astype("u2"), GREY),
        ("big_endian.tif", (65535 * GREY).astype(">u2"), GREY),
        ("signed.tif", (2000 * GREY - 1000).astype("i4"), GREY),
        ("half.tif", (GREY / 2).astype("f4"), GREY / 2),
        ("bright.tif", (255 * GREY).astype("f4"), GREY),
        ("dim.tif", (1e-6 * GREY).astype("f4"), GREY),
        ("bits.png", GREY > 0.5, GREY > 0.5),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_grey_of_any_depth(tmp_path, name, pixels, expected):
    Image.fromarray(pixels).save(tmp_path / name)
    assert_shows(tmp_path / name, expected)


@pytest.mark.parametrize(("dtype", "white"), [("f2", 1), ("f4", 1), ("f8", 255), ("u2", 65535)])
def test_deep_colours(tmp_path, dtype, white):
    path, pixels = tmp_path / "in.tif", (white * COLOURS).astype(dtype)
    tifffile.imwrite(path, pixels, photometric="rgb")
    assert_shows(path, COLOURS)
    tifffile.imwrite(path, pixels[..., 0])
    assert_shows(path, GREY)


def test_a_rotated_tiff_of_float_planes(tmp_path):
    planes = np.moveaxis(np.rot90(COLOURS), -1, 0).astype("f4")
    options = {"photometric": "rgb", "planarconfig": "separate", "extratags": [(274, "H", 1, 6)]}
    tifffile.imwrite(tmp_path / "in.tif", planes, **options)
    assert_shows(tmp_path / "in.tif", COLOURS)


@pytest.mark.parametrize("name", ["in.jpg", "in.png", "in.tif"])
def test_a_rotated_photograph(tmp_path, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    PICTURE.transpose(Image.Transpose.ROTATE_90).save(tmp_path / name, exif=exif)
    assert_shows(tmp_path / name, COLOURS, 0.02)


@pytest.mark.parametrize(("mode", "name"), [("P", "in.gif"), ("CMYK", "in.jpg"), ("LAB", "in.tif")])
def test_other_colour_spaces(tmp_path, mode, name):
    PICTURE.convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    assert_shows(tmp_path / name, COLOURS, 0.02)


def test_a_colour_profile_is_applied(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"####").replace(b"bXYZ", b"rXYZ").replace(b"####", b"bXYZ")
    PICTURE.save(tmp_path / "in.png", icc_profile=swapped)
    assert_shows(tmp_path / "in.png", COLOURS[..., ::-1])


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_what_is_transparent_is_white(tmp_path, mode):
    black = Image.new("RGBA", PICTURE.size)
    black.putalpha(Image.fromarray(GREY > 0.5))
    black.convert(mode).save(tmp_path / "in.png")
    assert_shows(tmp_path / "in.png", GREY <= 0.5)


def test_pixels_that_are_not_finite_are_named(tmp_path):
    Image.fromarray(np.full((4, 4), np.nan, "f4")).save(tmp_path / "in.tif")
    with pytest.raises(ValueError, match="pixels must be real and finite"):
        read_photo(tmp_path / "in.tif")
