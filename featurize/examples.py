"""Labelled examples as every reader gives them, before they are checked and split."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from qtlbench.errors import some
from qtlbench.wording import counted

Inputs = Literal["text", "pair", "image", "vector", "table"]
# One or two texts, an image's file, or float32 numbers: a vector or a table's row, as a view of one matrix.
Content = tuple[str, ...] | Path | np.ndarray

_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


class Example(NamedTuple):
    id: str
    content: Content
    label: str  # as written; empty when there is none
    split: str | None  # None: to be carved
    place: str  # where to find it, for messages
    group: str = ""  # its value of data.group; empty for every example, or for none


class TableColumn(NamedTuple):
    """One number of a table's row: the measurement itself, or a category's index. NaN where missing."""

    name: str  # its heading, or its position from 0 where it has none
    categories: tuple[str, ...] | None = None


@dataclass
class Corpus:
    examples: list[Example]
    inputs: Inputs
    classes: tuple[str, ...] = ()  # in order, where the source declares them
    notes: list[str] = field(default_factory=list)
    published: bool = False  # its splits stay as they are, even where they share examples
    optimistic: bool = False  # the test split is to serve for validation too
    columns: tuple[TableColumn, ...] = ()  # of a table


def split_named(name: str) -> str | None:
    return _SPLIT_WORDS.get(name.strip().lower())


def split_in(name: str) -> str | None:
    """The split that a name such as `reviews_dev.csv` or `validation_matched` mentions, if just one."""
    found = {split for word in re.split("[^a-zA-Z]+", name) if (split := split_named(word))}
    return found.pop() if len(found) == 1 else None


def splits_of(names: Collection[str], within: bool = False) -> dict[str, str]:
    """The split of each name that is one or, with `within`, that mentions one.

    "eval" is the validation split beside a test split or alone, and the test split beside a dev split.
    """
    splits = {name: split for name in names if (split := split_in(name) if within else split_named(name))}
    free = [split for split in ("validation", "test") if split not in splits.values()]
    word = re.compile(r"(.*[^a-z])?eval(uation)?([^a-z].*)?" if within else "eval(uation)?")
    splits |= {name: free[0] for name in names if free and name not in splits and word.fullmatch(plain(name))}
    return {name: splits[name] for name in names if name in splits}


def clean_text(text: str) -> str:
    text = text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n").strip())


def plain(text: str) -> str:
    """Text without its differences of case and spacing."""
    return " ".join(text.split()).casefold()


def dropped(places: list[str], why: str) -> list[str]:
    """A note on rows that were left out, if there are any."""
    return [f"Dropped {counted(len(places), 'row')} {why}: {some(places, 3)}."] if places else []
