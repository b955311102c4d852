"""Decoding an image file into the RGB picture that a viewer would show."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from qtlbench.featurize.errors import FeatureError, first_line

# Resizing by the short side makes a long strip enormous.
MOST_ASPECT_RATIO = 200

# Pillow warns from 89 million pixels, which cameras reach. It still refuses twice as many.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def open_picture(path: Path) -> Image.Image:
    try:
        with Image.open(path) as stored:
            if max(stored.size) > MOST_ASPECT_RATIO * min(stored.size):
                raise ValueError(f"one side is over {MOST_ASPECT_RATIO} times the other")
            return _as_rgb(ImageOps.exif_transpose(stored))
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        reason = "it is damaged or not in a known format" if "identify" in str(error) else first_line(error)
        raise FeatureError(
            f"Could not read the image {path}: {reason}. Save it again as PNG or JPEG, or remove it."
        ) from error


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
