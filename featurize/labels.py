"""From labels as people write them to numbered classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from qtlbench.errors import FeatureError, did_you_mean, some
from qtlbench.featurize.examples import plain

MOST_CLASSES = 1000
# What a column of labels is usually headed, the likeliest first.
LABEL_HEADINGS = (
    *("label", "labels", "class", "target", "y", "outcome", "diagnosis", "survived"),
    *("category", "sentiment", "rating", "stars", "quality"),
)
GAPS = ("", "?", "nan", "<na>", "#n/a", "na", "n/a", "null")  # how programs write "no value"
_ALSO_WORDS = ("na", "n/a", "null")  # North America, "not applicable", the null hypothesis
_SPREADSHEET_ERROR = re.compile(r"#(div/0!|name\?|null!|num!|ref!|value!)")
_TRUTHS = {"false": "0", "true": "1"}
# "1,0" is how some spreadsheets save 1.0, and "1.000000000000000000e+00" is how numpy does.
_NUMBER = re.compile(r"[+-]?\d{1,20}((\.\d{1,20})?(e[+-]?[01]?\d)?|,0{1,2})")


class Classes(NamedTuple):
    names: list[str]  # in order
    numbers: dict[str, int]  # of each label as written; none for a label outside data.classes
    notes: list[str]


@lru_cache(maxsize=4096)
def label_key(label: str) -> str:
    """What the spellings of one label share: "Spam " is "spam", and "1.0" and "TRUE" are "1"."""
    key = _folded(label)
    if _NUMBER.fullmatch(key):
        return f"{Decimal(key.replace(',', '.')).normalize() + 0:f}"
    return _TRUTHS.get(key, key)


def _folded(label: str) -> str:
    return plain(unicodedata.normalize("NFKC", label)).replace("\N{MINUS SIGN}", "-")


def no_labels(labels: Iterable[str], chosen: Sequence[str] = ()) -> set[str]:
    """The labels that mean "none". One that data.classes names is a class, whatever it looks like."""
    keys = {label: label_key(label) for label in set(labels)}
    gaps = {label for label, key in keys.items() if key in GAPS or _SPREADSHEET_ERROR.fullmatch(key)}
    if not all(_NUMBER.fullmatch(key) for label, key in keys.items() if label not in gaps):
        gaps = {label for label in gaps if keys[label] not in _ALSO_WORDS}
    return {""} | (gaps - set(chosen))


def number_classes(labels: Iterable[str], declared: Sequence[str], chosen: Sequence[str]) -> Classes:
    """`declared` is the source's own list of classes, and `chosen` is data.classes."""
    spellings: dict[str, list[str]] = {}
    counts = Counter(labels)
    for label, _ in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        spellings.setdefault(label_key(label), []).append(label)
    named = [name for names in (declared, chosen) for name in _namesakes(names)]
    doubtful = {key for key, written in spellings.items() if _may_differ(key, written)}
    doubtful |= set(map(label_key, named)) & set(spellings)
    numeric = all(_NUMBER.fullmatch(key) for key in spellings)
    if chosen:
        classes = [_meant(name, spellings, doubtful) for name in chosen]
    else:
        _refuse_measurement(spellings, counts.total())
        _refuse_doubts(spellings, doubtful)
        order = sorted(spellings, key=Decimal if numeric else lambda key: _folded(spellings[key][0]))
        classes = [spellings[key] for key in [*map(label_key, declared), *order] if key in spellings]
    classes = list({written[0]: written for written in classes}.values())
    _check_count([written[0] for written in classes])
    as_numbers = numeric and not doubtful and all(_folded(written[0]) not in _TRUTHS for written in classes)
    return Classes(
        [label_key(written[0]) if as_numbers else " ".join(written[0].split()) for written in classes],
        {label: number for number, written in enumerate(classes) for label in written},
        [f"The labels {some(map(repr, same))} are taken as one class." for same in classes if len(same) > 1],
    )


def _namesakes(names: Sequence[str]) -> list[str]:
    """Those that a list keeps apart although they are spelt alike."""
    counts = Counter(map(label_key, set(names)))
    return [name for name in names if counts[label_key(name)] > 1]


def _may_differ(key: str, written: list[str]) -> bool:
    """Whether these spellings could be codes of different classes: 1.1 and 1.10, 01 and 1, A and a."""
    if _NUMBER.fullmatch(key):
        digits = {text for text in map(_folded, written) if "e" not in text}
        return len(digits) > 1 and ("." in key or any(re.match(r"0\d", text) for text in digits))
    return len(key) <= 2 and key not in ("no", "ok") and len({label.strip() for label in written}) > 1


def _meant(name: str, spellings: dict[str, list[str]], doubtful: set[str]) -> list[str]:
    """The labels that an entry of data.classes stands for."""
    written = spellings.get(label_key(name), [])
    if label_key(name) in doubtful:
        written = [label for label in written if label == name]
    if not written:
        labels = [label for same in spellings.values() for label in same]
        raise FeatureError(
            f"data.classes names {name!r}, which no example has.{did_you_mean(name, labels)} "
            f"The labels are: {some(labels, 20)}."
        )
    return written


def _refuse_measurement(spellings: dict[str, list[str]], rows: int) -> None:
    """With under two rows a value, some class could never be both trained on and tested."""
    numbers = sum(bool(_NUMBER.fullmatch(key.replace(",", "."))) for key in spellings)
    if len(spellings) > max(10, rows / 2) and 2 * numbers > len(spellings):
        raise FeatureError(
            f"The label has {len(spellings):,} different values in {rows:,} rows "
            f"({some((repr(written[0]) for written in spellings.values()), 3)}), so it is a measurement. "
            "Set data.label to a column of classes, or make one, such as low and high."
        )


def _refuse_doubts(spellings: dict[str, list[str]], doubtful: set[str]) -> None:
    if len(spellings) > MOST_CLASSES:  # not labels at all, which is the thing to say
        return
    if doubtful:
        raise FeatureError(
            f"The labels {' and '.join(map(repr, spellings[min(doubtful)][:5]))} may be one class or "
            "several. If they are one, spell them alike. If not, list every class in data.classes."
        )
    among_codes = all(len(key) == 2 for key in spellings)  # as in EU, NA and SA
    for key in _ALSO_WORDS:
        if key in spellings and not (key == "na" and among_codes):
            others = some((repr(written[0]) for other, written in spellings.items() if other != key), 10)
            raise FeatureError(
                f"The label {spellings[key][0]!r} may be a class, or may mean that a row has none. "
                f"List the classes in data.classes, with it or without it. The others are {others}."
            )


def _check_count(names: list[str]) -> None:
    if len(names) < 2:
        raise FeatureError(
            f"There is only one class, {names[0]!r}, and a classifier needs two or more. "
            "Check data.label and data.classes."
        )
    if len(names) > MOST_CLASSES:
        raise FeatureError(
            f"There are {len(names):,} different labels ({some(names, 3)}), and the limit is "
            f"{MOST_CLASSES:,}. Check that data.label is the column of classes, and not of a quantity."
        )
