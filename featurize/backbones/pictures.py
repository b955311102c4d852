"""Decoding an image file into the RGB picture that a viewer would show."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from qtlbench.console import progress
from qtlbench.errors import FeatureError, first_line

# Resizing by the short side makes a long strip enormous.
MOST_ASPECT_RATIO = 200

# Pillow warns of odd metadata, and from 89 million pixels, which cameras reach. It refuses twice as many.
warnings.filterwarnings("ignore", module="PIL")

_UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def open_picture(path: Path) -> Image.Image:
    try:
        with _open(path) as stored:
            return _as_rgb(ImageOps.exif_transpose(stored))
    except _UNREADABLE as error:
        raise _refusal({path: error}) from error


def check_pictures(paths: Sequence[Path]) -> None:
    """Names all the broken images at once, before a long run can stop at the first."""
    broken = {}
    with progress("Checking images", len(paths)) as advance:
        for path in paths:
            try:
                with _open(path) as stored:
                    if stored.draft(None, (1, 1)):  # a JPEG, which decodes quickly at an eighth of its size
                        stored.load()
                    else:
                        stored.verify()
            except _UNREADABLE as error:
                broken[path] = error
            advance(1)
    if broken:
        raise _refusal(broken)


def _open(path: Path) -> Image.Image:
    stored = Image.open(path)
    if max(stored.size) > MOST_ASPECT_RATIO * min(stored.size):
        stored.close()
        raise ValueError(f"one side is over {MOST_ASPECT_RATIO} times the other")
    return stored


def _refusal(broken: Mapping[Path, Exception]) -> FeatureError:
    lines = [
        f"Could not read the image {path}: "
        + (
            "it is damaged or of an unknown kind"
            if isinstance(error, UnidentifiedImageError)
            else first_line(error)
        )
        for path, error in list(broken.items())[:20]
    ]
    which = "it" if len(broken) == 1 else f"these {len(broken):,} images"
    return FeatureError("\n".join([*lines, f"Remove {which}, or save again as PNG or JPEG."]))


def _as_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode in ("I", "F") or picture.mode.startswith("I;16"):
        # Pillow's own conversion clips at 255, which turns nearly all of such an image white.
        levels = np.asarray(picture, np.float64)
        white = 1 if picture.mode == "F" else 65535
        if not 0 <= levels.min() <= levels.max() <= white:
            raise ValueError(f"its grey levels lie outside 0 to {white}")
        picture = Image.fromarray(np.rint(levels * (255 / white)).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")
