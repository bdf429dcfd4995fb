"""Reads a picture as a viewer shows it: upright, in 8-bit sRGB, and on a white background."""

import io
from pathlib import Path

import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError
from skimage import exposure, util

# A picture of more than 8 bits whose peak is below this share of white is taken to use a smaller
# range, such as 12 bits in 16, and is stretched.
DIMMEST_PEAK = 1 / 16


def read_photo(path: Path) -> Image.Image:
    try:
        image: Image.Image = Image.open(path)
    except UnidentifiedImageError:
        if path.suffix.lower() not in (".tif", ".tiff"):
            raise
        image = read_deep_tiff(path)
    image = ImageOps.exif_transpose(image)
    # Pillow's own conversion would clip float and wide integer pixels at 255.
    if image.mode == "F" or image.mode.startswith("I"):
        image = Image.fromarray(to_bytes(np.asarray(image)))
    profile = image.info.get("icc_profile") if image.mode in ("RGB", "RGBA", "CMYK") else None
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    if profile:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        to_srgb = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), image.mode, "RGB")
        return to_srgb.apply(image)
    return image.convert("RGB")


def read_deep_tiff(path: Path) -> Image.Image:
    """Reads a TIFF file that Pillow cannot, such as one with floats in colour."""
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        if page.photometric not in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB):
            raise ValueError(f"its colours must be grey or RGB, got {page.photometric!r}")
        pixels = page.asarray()
        pixels = np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels
        image = Image.fromarray(to_bytes(pixels))
        image.getexif()[ExifTags.Base.Orientation] = page.tags.valueof("Orientation", 1)
    return image


def to_bytes(pixels: np.ndarray) -> np.ndarray:
    """Converts pixels to 8 bits, with white at 1 for floats and the type's maximum for integers.

    Pixels that exceed that range, or use very little of it, are rescaled to fit.
    """
    if pixels.dtype.kind == "c" or not np.isfinite(pixels).all():
        raise ValueError("its pixels must be real and finite")
    values = util.img_as_float64(pixels)
    low, high = min(values.min(), 0), values.max()
    if low < 0 or high > 1 or 0 < high < DIMMEST_PEAK:
        values = exposure.rescale_intensity(values, in_range=(low, high), out_range=(0, 1))
    return util.img_as_ubyte(values)
