"""What each column of a table is likely to be for."""

import re
from dataclasses import dataclass, field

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
_FEWEST_GROUPS = 10


@dataclass
class Guess:
    """Columns by position."""

    label: int
    split: int | None = None
    group: int | None = None
    text: list[int] = field(default_factory=list)
    features: list[int] = field(default_factory=list)
    left_out: dict[int, str] = field(default_factory=dict)  # each with the reason


def guess_columns(table: Table, may_name_splits: bool) -> Guess:
    flat = [
        i
        for i, column in enumerate(table.columns)
        if not (is_nested(column) or column.dtype in (pl.Binary, pl.Duration))
    ]
    for heading, column in zip(table.headings, table.columns, strict=True):
        if plain(heading) in ("label", "labels", "y") and is_nested(column):
            raise FeatureError(f"The column {heading!r} of {table.name} holds lists. {MULTI_LABEL}")
    kinds = {i: table.columns[i].n_unique() for i in flat}
    reasons = {i: reason for i in range(len(table.columns)) if (reason := why_no_feature(table, i))}
    split = next((i for i in flat if may_name_splits and kinds[i] <= 10 and _names_splits(table, i)), None)
    guess = Guess(
        _label(table, [i for i in flat if i != split and kinds[i] <= 4 * MOST_CLASSES], reasons), split
    )
    others = [i for i in range(len(table.columns)) if i not in (guess.label, split)]
    reasons |= {
        i: "restates the label" for i in others if i in flat and _restates(table, i, guess.label, kinds)
    }
    measured = [i for i in others if i not in reasons]
    wordiness = {i: _wordiness(table.columns[i]) for i in others if reasons.get(i) in (None, FREE_TEXT)}
    prose = [i for i in wordiness if _is_prose(table, i, wordiness[i], kinds[i])]
    numeric = sum(wordiness[i] == 0 for i in measured)
    if vectors := [i for i in others if holds_vectors(table.columns[i])]:
        guess.features = [next((i for i in vectors if table.headings[i] == "features"), vectors[0])]
    elif prose and numeric < (
        10 if any(wordiness[i] >= 10 or _is_headed_text(table, i) for i in prose) else 3
    ):
        first, *rest = sorted(prose, key=wordiness.__getitem__, reverse=True)
        guess.text = sorted([first, *[i for i in rest if wordiness[i] >= 3][:1]])
    elif measured:
        guess.features = measured
    elif lettered := [
        i for i in others if i in flat and reasons[i] != "restates the label" and _wordiness(table.columns[i])
    ]:
        guess.text = [max(lettered, key=lambda i: _wordiness(table.columns[i]))]
    else:
        raise FeatureError(f"No column of {table.name} holds texts, measurements or vectors.")
    unused = [i for i in others if i not in guess.text + guess.features]
    repeating = [
        i
        for i in unused
        if (
            reasons.get(i) == AN_ID
            or (plain(table.headings[i]).endswith("name") and i in reasons and i in flat)
        )
        and _FEWEST_GROUPS <= kinds[i] < len(table.numbers)
        and not words(table.columns[i]).has_nulls()
    ]
    guess.group = min(repeating, key=lambda i: not _PERSON.search(plain(table.headings[i])), default=None)
    usual = "the study is of texts" if guess.text else "the study is of vectors"
    guess.left_out = {i: reasons.get(i, usual) for i in unused if i != guess.group}
    return guess


def _names_splits(table: Table, position: int) -> bool:
    """ "train" beside "car" and "bus" is a class, unless the heading says otherwise."""
    splits = set(splits_of(words(table.columns[position]).drop_nulls().unique().to_list()).values())
    headed = plain(table.headings[position]) in ("split", "set", "subset", "partition", "fold")
    return "train" in splits and (headed or len(splits) > 1)


def _label(table: Table, candidates: list[int], reasons: dict[int, str]) -> int:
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
    few = [i for i in few if i not in reasons] or few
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
    """Words a cell. Some scripts have no spaces, so two of their characters count as a word."""
    if column.dtype != pl.String or not column.head(1000).str.contains(r"\p{L}{2}").any():
        return 0
    cells = words(column.head(1000)).drop_nulls()
    counts = cells.str.count_matches(
        r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{2}|[\p{L}--\p{Han}--\p{Hiragana}--\p{Katakana}--\p{Thai}]{2,}"
    )
    return float(counts.sum()) / len(cells) if 2 * (counts > 0).sum() > len(cells) else 0


def _is_headed_text(table: Table, position: int) -> bool:
    return bool(_TEXT_HEADING.fullmatch(plain(table.headings[position])))


def _is_prose(table: Table, position: int, wordiness: float, kinds: int) -> bool:
    if (
        "name" in plain(table.headings[position])
        or not wordiness
        or (4 * kinds <= len(table.numbers) and kinds < 50)
    ):
        return False
    return wordiness >= 2.5 or _is_headed_text(table, position)
