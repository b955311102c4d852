"""Decoding image files into the RGB pictures that a viewer would show. Loads no torch."""

import io
import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from qtlbench.console import progress
from qtlbench.errors import FeatureError, first_line
from qtlbench.featurize.fingerprints import digest_of

Levels = tuple[float, float]  # of black and of white, in images of more than 8 bits

MOST_ASPECT_RATIO = 200  # resizing by the short side makes a long strip enormous
MOST_DECODERS = 16  # each holds a whole photograph

# Pillow warns of odd metadata, and from 89 million pixels, which cameras reach. It refuses twice as many.
warnings.filterwarnings("ignore", module="PIL")

_UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


class ImageFile(NamedTuple):
    """A file that must still hold what it held when the data was read."""

    path: Path
    digest: bytes


def open_picture(file: Path | ImageFile, levels: Levels | None = None) -> Image.Image:
    path = file.path if isinstance(file, ImageFile) else file
    try:
        content = path.read_bytes()
        if not isinstance(file, ImageFile) or digest_of(content) == file.digest:
            return _as_rgb(_open(io.BytesIO(content)), levels)
    except _UNREADABLE as error:
        raise _refusal({path: error}) from error
    raise FeatureError(f"The image {path} has changed since the data was read. Run `qtl features` again.")


def imagenet_crop(picture: Image.Image, size: int) -> Image.Image:
    """ImageNet's recipe, to the pixel as in torchvision: at 224, resize to 256 and crop the centre."""
    width, height = (int(size * 256 // 224 * side / min(picture.size)) for side in picture.size)
    left, top = round((width - size) / 2), round((height - size) / 2)
    return picture.resize((width, height), Image.Resampling.BILINEAR).crop(
        (left, top, left + size, top + size)
    )


def picture_views(paths: Sequence[Path], crop: int | None) -> tuple[list[bytes], Levels | None]:
    """A hash of each picture as it is shown, or of its `crop`; and the levels by which it is shown."""

    def view(path: Path, levels: Levels | None) -> bytes:
        picture = _as_rgb(_open(path), levels)
        picture = imagenet_crop(picture, crop) if crop else picture
        return digest_of(f"{picture.size}".encode() + picture.tobytes())

    depths, broken = _for_each(paths, "Opening images", _depth)
    levels = _levels([depth for depth in depths if depth])
    views, undecoded = _for_each(paths, "Comparing images", lambda path: view(path, levels))
    if broken or undecoded:  # all at once, before a long run can stop at the first
        raise _refusal(undecoded | broken)
    return views, levels


class _Depth(NamedTuple):
    lowest: float
    highest: float
    white: int  # by the file's format


def _depth(path: Path) -> _Depth | None:
    """Of an image of more than 8 bits."""
    with Image.open(path) as stored:
        if white := _nominal_white(stored):
            values = np.asarray(stored)
            if not np.isfinite(values).all():
                raise ValueError("it holds NaN or infinity")
            return _Depth(float(values.min()), float(values.max()), white)
        # Of 16-bit colour, Pillow keeps only each value's upper byte.
        if any(";16" in str(tile.args) for tile in stored.tile) and stored.mode in ("RGB", "RGBA", "LA"):
            return _Depth(0, float(np.asarray(stored.convert("RGB")).max()), 255)
    return None


def _levels(depths: Sequence[_Depth]) -> Levels | None:
    """The range that the data has, widened to a power of two. None where that is the format's own."""
    if (colour := [depth.highest for depth in depths if depth.white == 255]) and max(colour) < 64:
        raise FeatureError(
            "The images are 16-bit colour but use only the darkest part of that range, which cannot be read "
            "without loss. Save them as 8-bit colour, or as 16-bit grey."
        )
    if not (grey := [depth for depth in depths if depth.white != 255]):
        return None
    lowest, highest = min(depth.lowest for depth in grey), max(depth.highest for depth in grey)
    white = max(depth.white for depth in grey)
    black, step = (0 if 0 <= lowest <= highest / 2 else lowest), white > 1
    span = 2.0 ** math.ceil(math.log2(highest - black + step or 1)) - step
    return None if (black, span) == (0, white) else (black, black + (span or 1))


def _for_each[T](
    paths: Sequence[Path], doing: str, work: Callable[[Path], T]
) -> tuple[list[T], dict[Path, Exception]]:
    """The results for the readable images, and the errors of the others."""
    results = []
    broken: dict[Path, Exception] = {}
    decoders = ThreadPoolExecutor(min(os.process_cpu_count() or 1, MOST_DECODERS))
    try:
        with progress(doing, len(paths)) as advance:
            for path, task in [(path, decoders.submit(work, path)) for path in paths]:
                try:
                    results.append(task.result())
                except _UNREADABLE as error:
                    broken[path] = error
                advance(1)
    finally:
        decoders.shutdown(cancel_futures=True)
    return results, broken


def _open(file: Path | io.BytesIO) -> Image.Image:
    with Image.open(file) as stored:
        if max(stored.size) > MOST_ASPECT_RATIO * min(stored.size):
            raise ValueError(f"one side is over {MOST_ASPECT_RATIO} times the other")
        return ImageOps.exif_transpose(stored)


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


def _nominal_white(picture: Image.Image) -> int | None:
    return 1 if picture.mode == "F" else 65535 if picture.mode.startswith("I") else None


def _as_rgb(picture: Image.Image, levels: Levels | None) -> Image.Image:
    if nominal := _nominal_white(picture):
        # Pillow's own conversion clips at 255, which turns nearly all of such an image white.
        black, white = levels or (0, nominal)
        grey = np.rint((np.asarray(picture, np.float64) - black) * (255 / (white - black)))
        picture = Image.fromarray(grey.clip(0, 255).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")
