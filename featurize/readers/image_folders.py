"""A folder with one subfolder a class, either directly or inside a folder for each split."""

from pathlib import Path

from qtlbench.errors import FeatureError, some
from qtlbench.featurize.examples import Corpus, Example, split_in, split_named
from qtlbench.featurize.files import visible_files

# HEIC is listed although Pillow needs a plug-in for it: a phone's photos must not be passed over.
_ENDINGS = "avif bmp gif heic heif jfif jp2 jpe jpeg jpg pbm pgm png ppm tif tiff webp"


def is_image(path: Path) -> bool:
    return path.suffix[1:].lower() in _ENDINGS.split()


def printable_name(path: Path) -> str:
    """A path as text that can be stored, even if its bytes are not UTF-8."""
    return path.as_posix().encode(errors="backslashreplace").decode()


def read_image_folder(folder: Path) -> Corpus:
    files = [file.relative_to(folder) for file in visible_files(folder)]
    images = [file for file in files if is_image(file) and len(file.parts) > 1]
    if not images:
        raise FeatureError(f"{folder} has no images in subfolders. Put each class in a folder of its own.")
    splits = _split_folders(folder, images)
    examples = []
    for image in images:
        name = printable_name(image)
        below = name.split("/")[1:] if splits else name.split("/")
        label = below[0] if len(below) > 1 else ""
        examples.append(Example(name, folder / image, label, splits.get(image.parts[0]), name))
    skipped = sorted(map(printable_name, set(files) - set(images)))
    notes = [f"Passed over what is not an image in a class's folder: {some(skipped, 3)}."] if skipped else []
    return Corpus(examples, "image", notes=notes)


def _split_folders(folder: Path, images: list[Path]) -> dict[str, str]:
    """The split of each top folder, or nothing when the top folders are the classes."""
    # "train" is also a vehicle: a split's folder is told by the class folders inside it.
    nested = {image.parts[0] for image in images if len(image.parts) > 2}
    tops = sorted({image.parts[0] for image in images})
    if not any(map(split_in, nested)) and not all(map(split_named, tops)):
        return {}
    splits = {top: split for top in tops if (split := split_in(top))}
    if others := [top for top in tops if top not in splits]:
        raise FeatureError(
            f"{folder} has split folders ({some(splits)}) and, beside them, images in {some(others)}. "
            "Move those into a split's folder or out of the data set."
        )
    for entry in folder.iterdir():
        if entry.is_dir() and split_named(entry.name) and entry.name not in splits:
            raise FeatureError(f"The split {entry} is empty. Add images, or remove it to have it carved.")
    return splits
