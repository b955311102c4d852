"""What each column of a table is likely to be for: for `qtl new`, and where a study does not say."""

import re
from dataclasses import dataclass

import polars as pl

from qtlbench.errors import FeatureError, some
from qtlbench.featurize.examples import plain, splits_of
from qtlbench.featurize.labels import LABEL_HEADINGS, MOST_CLASSES, label_key
from qtlbench.featurize.readers.measurements import AN_ID, FREE_TEXT, holds_vectors, why_no_feature
from qtlbench.featurize.readers.numbers import words
from qtlbench.featurize.readers.table import MULTI_LABEL, Roles, Table, is_nested
from qtlbench.featurize.settings import Column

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
        if _holds_values(column):
            kinds[i] = column.n_unique()
    unfit = {i: reason for i in range(len(table.columns)) if (reason := why_no_feature(table, i))}
    split = next((i for i in kinds if may_name_splits and kinds[i] <= 10 and _names_splits(table, i)), None)
    label = _label(table, [i for i in kinds if i != split and kinds[i] <= 4 * MOST_CLASSES], unfit)
    others = [i for i in range(len(table.columns)) if i not in (label, split)]
    unfit |= dict.fromkeys(_restating(table, others, label), RESTATES)
    text, features = _inputs(table, others, unfit, kinds)
    unused = sorted(set(others) - {*text, *features})
    group = _group(table, {i: unfit[i] for i in unused if i in unfit})
    usual = "the study is of texts" if text else "the study is of vectors"
    return Guess(label, split, group, text, features, {i: unfit.get(i, usual) for i in unused if i != group})


def choose_features(table: Table, roles: Roles) -> tuple[list[Column], Column | None, list[str]]:
    """The columns of the features, the group where the study names neither, and notes on both."""
    taken = {
        table.position(column, key): key
        for key, column in (("group", roles.group), ("split", roles.split), ("label", roles.label))
        if column is not None and table.has(column)
    }
    if (
        not roles.features
        and table.has("features")
        and is_nested(table.columns[table.position("features", "")])
    ):
        return ["features"], None, []
    codes = {i for pattern in roles.categorical for i in table.matching(pattern, "categorical")}
    assert roles.label is not None
    label = table.position(roles.label, "label")
    chosen: list[int] = []
    left_out = {}
    for pattern in roles.features or ["*"]:
        found = table.matching(pattern, "features")
        if isinstance(pattern, int) or table.has(pattern):
            if taken.get(found[0]) in ("label", "split"):
                raise FeatureError(f"data.features and data.{taken[found[0]]} both name {pattern!r}.")
            chosen += found
            continue
        found = [position for position in found if position not in taken]
        restating = dict.fromkeys(_restating(table, found, label), RESTATES)
        for position in found:
            if position not in codes and (
                reason := restating.get(position) or why_no_feature(table, position)
            ):
                left_out[position] = reason
            else:
                chosen.append(position)
    chosen = chosen or [position for position in left_out if holds_vectors(table.columns[position])][:1]
    others = [f"{table.column_at(i)!r} ({reason})" for i, reason in left_out.items() if i not in chosen]
    if not chosen:
        raise FeatureError(
            f"No column of {table.name} holds measurements: {some(others, 8) or 'it has only the label'}. "
            "Name them in data.features; or, for texts, set data.text and a text encoder in backbone.model."
        )
    notes = [f"Left out the columns {some(others, 20)}. data.features names those to use."] if others else []
    features = [table.column_at(position) for position in dict.fromkeys(chosen)]
    if roles.features or roles.group is not None or (group := _group(table, left_out)) is None:
        return features, None, notes
    notes.append(
        f"{table.column_at(group)!r} repeats, so it is taken as the group: the rows of one value stay in one "
        "split. data.group names another column. A study that sets data.features is split by row; "
        '"*" there keeps the same columns as now.'
    )
    return features, table.column_at(group), notes


def _holds_values(column: pl.Series) -> bool:
    return not is_nested(column) and column.dtype not in (pl.Binary, pl.Duration)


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


def _group(table: Table, left_out: dict[int, str]) -> int | None:
    """An id or a name that repeats; a person's, where there are several."""
    repeating = []
    for i, reason in left_out.items():
        if reason == AN_ID or (plain(table.headings[i]).endswith("name") and _holds_values(table.columns[i])):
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


def _restating(table: Table, columns: list[int], label: int) -> list[int]:
    """The columns whose value the label alone tells, as it does a class's name or its code."""
    labels = words(table.columns[label])
    classes = labels.n_unique()
    if 2 * labels.drop_nulls().n_unique() > labels.count():  # labels that do not recur would tell any column
        return []
    found = []
    for i in columns:
        if _holds_values(table.columns[i]) and 2 <= table.columns[i].n_unique() <= classes + 1:
            pairs = pl.DataFrame({"label": labels, "cell": words(table.columns[i])}).drop_nulls().unique()
            if pairs["cell"].n_unique() > 1 and pairs["label"].is_unique().all():
                found.append(i)
    return found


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
