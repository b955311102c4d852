"""A folder with one subfolder a class, either directly or inside a folder for each split."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from qtlbench.errors import FeatureError, some
from qtlbench.featurize.examples import Corpus, Example, clean_text, dropped, split_in, split_named, splits_of
from qtlbench.featurize.files import read_text, visible_files
from qtlbench.featurize.labels import label_key
from qtlbench.featurize.readers.formats import VOLUMES, is_volume

# HEIC is listed although Pillow needs a plug-in for it: a phone's photos must not be passed over.
_ENDINGS = "avif bmp gif heic heif jfif jp2 jpe jpeg jpg pbm pgm png ppm tif tiff webp"
_SHARD_NUMBER = re.compile(r"[0-9a-f]{16,}|(?<![(\d])\d+")  # a copy's "(2)" is not one


def is_image(path: Path) -> bool:
    return path.suffix[1:].lower() in _ENDINGS.split()


def printable_name(path: Path) -> str:
    """A path as text that can be stored, even if its bytes are not UTF-8."""
    return path.as_posix().encode(errors="backslashreplace").decode()


def files_in_classes(folder: Path) -> str | None:
    """Whether a folder's examples are files: "image", "text", or None if it holds tables."""
    files = [file.relative_to(folder) for file in visible_files(folder)] if folder.is_dir() else []
    images = sum(map(is_image, files))
    texts = [file for file in files if file.suffix.lower() == ".txt" and len(file.parts) > 1]
    if len(texts) > 10 * images and not all(split_in(file.parent.name) for file in texts):
        return "text"
    if not images and any(map(is_volume, files)):
        raise FeatureError(f"{folder}: {VOLUMES}")
    if not images and any(file.suffix.lower() == ".dcm" for file in files):
        raise FeatureError(
            f"{folder}: DICOM files are not read. Save each image as a PNG, which keeps 16 bits."
        )
    return "image" if images else None


def read_class_folders(
    folder: Path, texts: bool = False, group: str | int | None = None, encoding: str | None = None
) -> Corpus:
    """Of images, or of .txt files. `group` is a regular expression on a file's path."""
    files = [file.relative_to(folder) for file in visible_files(folder)]
    wanted = [f for f in files if len(f.parts) > 1 and (f.suffix.lower() == ".txt" if texts else is_image(f))]
    if not wanted:
        raise FeatureError(f"{folder} has no images in subfolders. Put each class in a folder of its own.")
    splits = _split_folders(folder, wanted)
    corpus = Corpus([], "text" if texts else "image")
    siblings = defaultdict(set)
    guessed: list[str] = []
    empty: list[Example] = []
    for file in wanted:
        name = printable_name(file)
        below = name.split("/")[1:] if splits else name.split("/")
        label, split = below[0] if len(below) > 1 else "", splits.get(file.parts[0])
        siblings[split, label_key(label)].add(label)
        example = Example(name, folder / file, label, split, name, _group_in(name, group))
        if texts:
            text, notes = read_text(folder / file, encoding)
            guessed += notes
            example = example._replace(content=(clean_text(text),))
        (empty if example.content == ("",) else corpus.examples).append(example)
    # Folders side by side were kept apart on purpose, however alike their names.
    corpus.classes = tuple(name for names in siblings.values() if len(names) > 1 for name in sorted(names))
    corpus.notes += guessed[:3] + dropped([example.place for example in empty], "with an empty text")
    if skipped := sorted(map(printable_name, set(files) - set(wanted))):
        kind = "a .txt file" if texts else "an image"
        corpus.notes.append(f"Passed over what is not {kind} in a class's folder: {some(skipped, 3)}.")
    return corpus


def _group_in(path: str, pattern: str | int | None) -> str:
    if pattern is None:
        return ""
    example = r"such as 'patient(\d+)', whose brackets hold the group"
    try:
        match = re.search(str(pattern), path) if isinstance(pattern, str) else None
    except re.error as error:
        raise FeatureError(f"data.group must be a regular expression, {example}: {error}.") from error
    if not (found := match and "/".join(filter(None, match.groups() or [match[0]]))):
        raise FeatureError(
            f"data.group finds nothing in {path}. It is a pattern on a file's path, {example}."
        )
    return found


def _split_folders(folder: Path, files: list[Path]) -> dict[str, str]:
    """The split of each top folder, or nothing when the top folders are the classes."""
    # "train" is also a vehicle: a split's folder is told by the class folders inside it.
    nested = {file.parts[0] for file in files if len(file.parts) > 2}
    tops = sorted({file.parts[0] for file in files})
    if not any(map(split_in, nested)) and not all(map(split_named, tops)):
        return {}
    splits = splits_of(tops, within=True)
    if others := [top for top in tops if top not in splits]:
        raise FeatureError(
            f"{folder} has split folders ({some(splits)}) and, beside them, examples in {some(others)}. "
            "Move those into a split's folder or out of the data set."
        )
    for entry in folder.iterdir():
        if entry.is_dir() and split_named(entry.name) and entry.name not in splits:
            raise FeatureError(f"The split {entry} is empty. Add examples, or remove it to have it carved.")
    check_shards(folder, splits)
    return splits


def check_shards(folder: Path, splits: Mapping[str, str]) -> None:
    """Several files or folders make one split only if their names differ in nothing but a number."""
    for split in dict.fromkeys(splits.values()):
        names = [name for name in splits if splits[name] == split]
        if len({_SHARD_NUMBER.sub("0", name) for name in names}) > 1:
            raise FeatureError(
                f"Which is the {split} split of {folder}: {' or '.join(names[:5])}? Move the others out "
                f"of the folder; or, if they belong together, number them, as in {split}-1 and {split}-2."
            )
