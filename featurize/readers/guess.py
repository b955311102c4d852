"""What each column of a table is likely to be for."""

import re
from dataclasses import dataclass

import polars as pl

from qtlbench.errors import FeatureError
from qtlbench.featurize.examples import plain, splits_of
from qtlbench.featurize.labels import LABEL_HEADINGS, MOST_CLASSES, label_key
from qtlbench.featurize.readers.measurements import AN_ID, FREE_TEXT, holds_vectors, why_no_feature
from qtlbench.featurize.readers.numbers import words
from qtlbench.featurize.readers.table import MULTI_LABEL, Table, is_nested

_TEXT_HEADING = re.compile(
    r"(.*[ _])?(text|sentence|review|tweet|message|body|content|question|abstract)s?\d?"
)
_PERSON = re.compile(r"patient|subject|participant|person|user|customer|speaker|author")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"  # two of these characters count as a word
_WORD = rf"[{_UNSPACED}]{{2}}|[\p{{L}}--[{_UNSPACED}]]{{2,}}"
_FEWEST_GROUPS = 10
RESTATES = "restates the label"


@dataclass
class Guess:
    """Columns by position."""

    label: int
    split: int | None
    group: int | None
    text: list[int]
    features: list[int]
    left_out: dict[int, str]  # each with the reason


def guess_columns(table: Table, may_name_splits: bool) -> Guess:
    kinds = {}  # how many different values each column of single values has
    for i, column in enumerate(table.columns):
        if is_nested(column) and plain(table.headings[i]) in ("label", "labels", "y"):
            raise FeatureError(f"The column {table.headings[i]!r} of {table.name} holds lists. {MULTI_LABEL}")
        if not is_nested(column) and column.dtype not in (pl.Binary, pl.Duration):
            kinds[i] = column.n_unique()
    unfit = {i: reason for i in range(len(table.columns)) if (reason := why_no_feature(table, i))}
    split = next((i for i in kinds if may_name_splits and kinds[i] <= 10 and _names_splits(table, i)), None)
    label = _label(table, [i for i in kinds if i != split and kinds[i] <= 4 * MOST_CLASSES], unfit)
    others = [i for i in range(len(table.columns)) if i not in (label, split)]
    unfit |= {i: RESTATES for i in others if i in kinds and _restates(table, i, label, kinds)}
    text, features = _inputs(table, others, unfit, kinds)
    unused = sorted(set(others) - {*text, *features})
    group = _group(table, [i for i in unused if i in unfit and i in kinds], unfit)
    usual = "the study is of texts" if text else "the study is of vectors"
    return Guess(label, split, group, text, features, {i: unfit.get(i, usual) for i in unused if i != group})


def _inputs(
    table: Table, columns: list[int], unfit: dict[int, str], kinds: dict[int, int]
) -> tuple[list[int], list[int]]:
    """The columns of texts, or else those of features."""
    if vectors := [i for i in columns if holds_vectors(table.columns[i])]:
        return [], [next((i for i in vectors if table.headings[i] == "features"), vectors[0])]
    wordiness = {i: _wordiness(table.columns[i]) for i in columns if unfit.get(i) != RESTATES}
    wordy = sorted(filter(wordiness.get, wordiness), key=wordiness.__getitem__, reverse=True)
    prose = [
        i for i in wordy if unfit.get(i) in (None, FREE_TEXT) and _is_prose(table, i, wordiness[i], kinds[i])
    ]
    measured = [i for i in columns if i not in unfit]
    # A review may come with a few counts, and a table of measurements with a column of remarks.
    plainly_text = any(wordiness[i] >= 10 or _is_headed_text(table, i) for i in prose)
    if prose and sum(not wordiness[i] for i in measured) < (10 if plainly_text else 3):
        return sorted(prose[:1] + [i for i in prose[1:2] if wordiness[i] >= 3]), []
    if not measured and not wordy:
        raise FeatureError(f"No column of {table.name} holds texts, measurements or vectors.")
    return ([], measured) if measured else (wordy[:1], [])


def _group(table: Table, columns: list[int], unfit: dict[int, str]) -> int | None:
    """An id or a name that repeats; a person's, where there are several."""
    repeating = []
    for i in columns:
        if unfit[i] == AN_ID or plain(table.headings[i]).endswith("name"):
            cells = words(table.columns[i]).drop_nulls()
            if _FEWEST_GROUPS <= cells.n_unique() < len(cells) and len(cells) > 0.9 * len(table.numbers):
                repeating.append(i)
    return min(repeating, key=lambda i: not _PERSON.search(plain(table.headings[i])), default=None)


def _names_splits(table: Table, position: int) -> bool:
    """Among cars and buses, "train" is a class, unless the heading says otherwise."""
    splits = set(splits_of(words(table.columns[position]).drop_nulls().unique().to_list()).values())
    headed = plain(table.headings[position]) in ("split", "set", "subset", "partition", "fold")
    return "train" in splits and (headed or len(splits) > 1)


def _label(table: Table, candidates: list[int], unfit: dict[int, str]) -> int:
    """One with a label's usual name; or the last or first of a table of numbers; or the least varied."""
    cells = {i: words(table.columns[i]).drop_nulls() for i in candidates}
    kinds = {i: len({label_key(value[:200]) for value in cells[i].unique()}) for i in candidates}
    few = [
        i
        for i in candidates
        if 2 <= kinds[i] <= min(MOST_CLASSES, len(cells[i]) // 2) and 2 * len(cells[i]) > len(table.numbers)
    ]
    if not few:
        raise FeatureError(
            f"No column of {table.name} holds two or more classes that recur, so it has no labels."
        )
    named = [i for name in LABEL_HEADINGS for i in few if plain(table.headings[i]) == name]
    few = [i for i in few if i not in unfit] or few
    ends = [i for i in (len(table.columns) - 1, 0) if i in few and kinds[i] <= 30 and len(table.columns) > 4]
    return [*named, *sorted(ends, key=lambda i: kinds[i] > 10), min(reversed(few), key=kinds.__getitem__)][0]


def _restates(table: Table, position: int, label: int, kinds: dict[int, int]) -> bool:
    """Whether the label alone tells the column's value, as it does a class's name or its code."""
    if not 2 <= kinds[position] <= kinds[label] + 1:
        return False
    pairs = pl.DataFrame({"label": words(table.columns[label]), "cell": words(table.columns[position])})
    pairs = pairs.drop_nulls().unique()
    return pairs["cell"].n_unique() > 1 and pairs["label"].is_unique().all()


def _wordiness(column: pl.Series) -> float:
    """Words a cell; 0 where most cells have none."""
    if column.dtype != pl.String or not column.head(1000).str.contains(r"\p{L}{2}").any():
        return 0
    cells = words(column.head(1000)).drop_nulls()
    counts = cells.str.count_matches(_WORD)
    return float(counts.sum()) / len(cells) if 2 * (counts > 0).sum() > len(cells) else 0


def _is_headed_text(table: Table, position: int) -> bool:
    return bool(_TEXT_HEADING.fullmatch(plain(table.headings[position])))


def _is_prose(table: Table, position: int, wordiness: float, kinds: int) -> bool:
    varied = kinds >= 50 or 4 * kinds > len(table.numbers)
    named = "name" in plain(table.headings[position])
    return varied and not named and (wordiness >= 2.5 or _is_headed_text(table, position))
