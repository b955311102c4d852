"""Images held in arrays, as in MedMNIST's npz files: train_images, train_labels, val_images and so on."""

import hashlib
import io
import re
import zipfile
from pathlib import Path

import numpy as np

from qtlbench.atomic import write_atomically
from qtlbench.errors import FeatureError
from qtlbench.featurize.examples import Content, Corpus, Example, split_named
from qtlbench.featurize.readers.formats import VOLUMES, load_arrays, plain_array
from qtlbench.featurize.readers.table import MULTI_LABEL


def image_arrays(path: Path) -> dict[str, str | None]:
    """The arrays of images in a file, each with its split."""
    if path.suffix.lower() != ".npz" or not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        found = filter(None, (re.fullmatch(r"((?:(\w+)_)?images)\.npy", name) for name in archive.namelist()))
        return {m[1]: m[2] and split_named(m[2]) for m in found if not m[2] or split_named(m[2])}


def read_image_arrays(path: Path, folder: Path | None) -> Corpus:
    """The images become files in `folder`. Without one, their pixels are the vectors."""
    arrays = load_arrays(path)
    corpus = Corpus([], "image" if folder else "vector")
    for name, split in image_arrays(path).items():
        labels_name = name.replace("images", "labels")
        if labels_name not in arrays:
            raise FeatureError(f"{path.name} has {name} but no {labels_name}.")
        images, labels = plain_array(path, arrays, name), plain_array(path, arrays, labels_name)
        if len(labels) != len(images):
            raise FeatureError(f"{path.name} has {len(images):,} {name} and {len(labels):,} {labels_name}.")
        if labels.size != len(labels):
            raise FeatureError(f"{path.name}: {labels_name} has the shape {labels.shape}. {MULTI_LABEL}")
        rows = zip(
            image_contents(f"{path.name}: {name}", images, folder), labels.ravel().astype(str), strict=True
        )
        for number, (content, label) in enumerate(rows):
            row = f"{split}:{number}" if split else str(number)
            corpus.examples.append(Example(row, content, str(label), split, f"{name}[{number}]"))
    return corpus


def image_contents(name: str, images: np.ndarray, folder: Path | None) -> list[Content]:
    from PIL import Image

    shape = f"{name} has the shape {images.shape}"
    if images.ndim == 4 and images.shape[1] in (1, 3) and images.shape[3] > 4:  # torch's order
        images = images.transpose(0, 2, 3, 1)
    if images.ndim > 4 or (images.ndim == 4 and images.shape[3] > 4):
        raise FeatureError(f"{shape}. {VOLUMES}")
    if images.ndim < 3 or not images.size:
        raise FeatureError(f"{shape}, and images need (examples, height, width), with or without 3 colours.")
    if images.dtype.kind not in "iuf" or not np.isfinite(images).all():
        raise FeatureError(f"{name} must hold finite numbers.")
    if folder is None:
        return list(images.reshape(len(images), -1).astype(np.float32))
    images = images[..., 0] if images.shape[3:] == (1,) else images
    if images.dtype != np.uint8 and (images.dtype != np.uint16 or images.ndim == 4):
        raise FeatureError(
            f"{name} holds {images.dtype}. Save it as uint8, from 0 for black to 255 for white."
        )
    files: list[Content] = []
    for pixels in images:
        file = io.BytesIO()
        # These two formats are uncompressed, so an image has the same bytes on every machine.
        Image.fromarray(pixels).save(file, "PPM" if pixels.shape[2:] in ((), (3,)) else "TIFF")
        files.append(save_image(file.getvalue(), folder))
    return files


def save_image(image: bytes, folder: Path) -> Path:
    """A file named by its content. A backbone reads files, so that memory never holds all the images."""
    path = folder / hashlib.sha256(image).hexdigest()
    if not path.is_file() or path.stat().st_size != len(image):
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, image)
    return path
