"""From labels as people write them to numbered classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache

from qtlbench.errors import FeatureError, did_you_mean, some
from qtlbench.featurize.examples import plain

MOST_CLASSES = 1000
GAPS = ("na", "n/a", "#n/a", "nan", "null")
_NUMBER = re.compile(r"[+-]?\d{1,20}(\.\d{1,20}|,0{1,2})?")  # "1,0" is how some spreadsheets save 1.0


@lru_cache(maxsize=4096)
def label_key(label: str) -> str:
    """What the spellings of one label share: "Spam " is "spam", and "1.0" is "1"."""
    key = plain(unicodedata.normalize("NFKC", label)).replace("\N{MINUS SIGN}", "-")
    return f"{Decimal(key.replace(',', '.')).normalize() + 0:f}" if _NUMBER.fullmatch(key) else key


def no_labels(labels: Iterable[str]) -> set[str]:
    """The labels that mean "none". Among words "NA" may be a class; among numbers it is a gap."""
    written = set(labels) - {""}
    gaps = {label for label in written if label_key(label) in GAPS}
    numbers = written - gaps
    return {""} | (gaps if numbers and all(_NUMBER.fullmatch(label_key(n)) for n in numbers) else set())


def name_classes(
    labels: Iterable[str], declared: Sequence[str], chosen: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The classes in order, and notes on the spellings that were taken as one."""
    spellings: dict[str, list[str]] = {}
    for label, _ in sorted(Counter(labels).items(), key=lambda item: (-item[1], item[0])):
        spellings.setdefault(label_key(label), []).append(label)
    for name in chosen:
        if label_key(name) not in spellings:
            raise FeatureError(
                f"data.classes names {name!r}, which no example has.{did_you_mean(name, spellings)} "
                f"The labels are: {some(spellings, 20)}."
            )
    numeric = all(_NUMBER.fullmatch(key) for key in spellings)
    order = sorted(spellings, key=Decimal if numeric else str)
    keys = [key for key in dict.fromkeys(map(label_key, chosen or [*declared, *order])) if key in spellings]
    if len(keys) < 2:
        raise FeatureError(
            f"There is only one class, {spellings[keys[0]][0]!r}, and a classifier needs two or more. "
            "Check data.label and data.classes."
        )
    if len(keys) > MOST_CLASSES:
        raise FeatureError(
            f"There are {len(keys):,} different labels ({some(keys, 3)}), and the limit is {MOST_CLASSES:,}. "
            "Check that data.label is the column of classes."
        )
    notes = [
        f"The labels {some(map(repr, spellings[key]))} are taken as one class."
        for key in keys
        if len(spellings[key]) > 1
    ]
    return [key if numeric else " ".join(spellings[key][0].split()) for key in keys], notes
