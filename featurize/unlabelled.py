"""New, unlabelled examples through the backbone that made a study's features."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qtlbench.console import progress, say
from qtlbench.errors import FeatureError
from qtlbench.featurize.backbones.fetch import fetch_backbone, load_encoder
from qtlbench.featurize.cache.manifest import FeatureSet
from qtlbench.featurize.examples import Content, clean_text, dropped
from qtlbench.featurize.extract import SHARD_ROWS
from qtlbench.featurize.files import visible_files
from qtlbench.featurize.readers.builtin import TEXT_SETS
from qtlbench.featurize.readers.columns import contents
from qtlbench.featurize.readers.delimited import read_text
from qtlbench.featurize.readers.formats import READERS, open_table
from qtlbench.featurize.readers.image_folders import is_image, printable_name
from qtlbench.featurize.settings import DataSettings


def encode_new(
    features: FeatureSet, path: Path | None = None, texts: Sequence[str] = ()
) -> tuple[list[str], np.ndarray]:
    """Ids and vectors (examples, dimension). An id is an image's path, or a row's number from 1."""
    if (path is None) == (not texts):
        raise FeatureError("Give either a file or folder of new examples, or texts.")
    examples = _from_texts(features, texts) if path is None else _from_path(features, path)
    if not examples:
        raise FeatureError(f"{path or 'The input'} holds no {features.inputs} to label.")
    backbone = fetch_backbone(features.backbone, features.inputs)
    if backbone.settings.revision != features.backbone.revision:
        raise FeatureError(f"{features.backbone.model} has changed since the heads were trained on it.")
    ordered, size = list(examples.values()), SHARD_ROWS[features.inputs]
    with progress(f"Running {features.backbone.model}", len(ordered)) as advance:
        encoder = load_encoder(backbone)
        parts = [
            encoder.encode(ordered[start : start + size], advance) for start in range(0, len(ordered), size)
        ]
    vectors = np.concatenate([vectors for vectors, _ in parts])
    if vectors.shape[1] != features.dimension:
        raise FeatureError(
            f"These vectors have {vectors.shape[1]} numbers, and the study's {features.dimension}."
        )
    if truncated := sum(count for _, count in parts):
        say(f"{truncated:,} of the texts were truncated to the backbone's maximum length.")
    return list(examples), vectors


def _from_texts(features: FeatureSet, texts: Sequence[str]) -> dict[str, Content]:
    if features.inputs not in ("text", "pair"):
        raise FeatureError(f"This study is of {features.inputs}s, not texts. Give a file or folder.")
    size = 2 if features.inputs == "pair" else 1
    if len(texts) % size:
        raise FeatureError("This study is of pairs of texts. Give two texts for each example.")
    cleaned = [clean_text(text) for text in texts]
    if not all(cleaned):
        raise FeatureError(f"Text {cleaned.index('') + 1} is empty.")
    return {
        str(start // size + 1): tuple(cleaned[start : start + size]) for start in range(0, len(texts), size)
    }


def _from_path(features: FeatureSet, path: Path) -> dict[str, Content]:
    if features.inputs == "image":
        if not path.is_dir():
            return {printable_name(Path(path.name)): path}
        return {
            printable_name(file.relative_to(path)): file for file in visible_files(path) if is_image(file)
        }
    if path.is_dir() or is_image(path):
        raise FeatureError(f"This study is of {features.inputs}s, so {path} must be a table or a text file.")
    like_the_source = features.data.path and path.suffix.lower() == features.data.path.suffix.lower()
    lines = path.suffix.lower() == ".txt" or path.suffix.lower() not in READERS
    rows = _lines(features, path, bool(like_the_source)) if lines else None
    examples = {str(n): row for n, row in enumerate(rows or _rows(features, path, bool(like_the_source)), 1)}
    empty = [name for name, row in examples.items() if isinstance(row, tuple) and not all(row)]
    for note in dropped([f"row {name}" for name in empty], "with an empty text"):
        say(note)
    for name in empty:
        del examples[name]
    return examples


def _lines(features: FeatureSet, path: Path, like_the_source: bool) -> list[Content] | None:
    """One example a line, a pair parted by a tab. None for a file that is a table, as the source was."""
    if features.inputs == "vector":
        return None
    lines = read_text(path, None)[0].rstrip().split("\n")
    size = 2 if features.inputs == "pair" else 1
    if like_the_source and all(line.count(features.data.separator or "\t") >= size for line in lines if line):
        return None
    rows = [tuple(map(clean_text, line.split("\t") if size == 2 else [line])) for line in lines]
    for number, row in enumerate(rows, 1):
        if len(row) != size and any(row):
            raise FeatureError(f"{path.name} line {number}: a pair is two texts with one tab between them.")
    return list(rows)


def _rows(features: FeatureSet, path: Path, like_the_source: bool) -> Sequence[Content]:
    study = features.data
    text = TEXT_SETS[study.source].columns if study.source in TEXT_SETS else study.text
    data = DataSettings(source=str(path), text=text, features=study.features)
    if like_the_source:
        data = data.model_copy(update={"header": study.header, "quote": study.quote})
    table = open_table(path, data)
    if missing := [column for column in text if isinstance(column, str) and not table.has(column)]:
        raise FeatureError(
            f"{path.name} has no column {missing[0]!r}, which the study's texts came from. Give the new "
            "texts that heading, or save them as a .txt file with one example a line."
        )
    # Without its other columns, a table's positions are no longer the study's.
    if len(table.columns) == len(text) and all(isinstance(column, int) for column in text):
        order = sorted(map(int, text))
        data = data.model_copy(update={"text": tuple(order.index(int(column)) for column in text)})
    return contents(table, data, features.inputs)
