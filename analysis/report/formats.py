"""Numbers, lists and names, as a reader sees them."""

from collections.abc import Iterable, Sequence
from decimal import ROUND_HALF_EVEN, ROUND_UP, Context
from math import isnan
from typing import Any

import polars as pl
import polars.selectors as cs

from qtlbench.analysis.statistics.intervals import Interval
from qtlbench.analysis.statistics.results import Variant
from qtlbench.heads.training.metrics import Metric
from qtlbench.sweeps.axes import AXES
from qtlbench.wording import spans

MINUS = "\N{MINUS SIGN}"
EN_DASH = "\N{EN DASH}"
OPTIMISTIC = "These figures are optimistic: each run's epoch was chosen on the split that is reported."


def number(value: float | None, form: str) -> str:
    if value is None or isnan(value):
        return ""
    text = format(value, form)
    if not float(text.replace(",", "")):
        text = text.lstrip("+-")
    return text.replace("-", MINUS, 1) if text.startswith("-") else text


def sentence_case(text: str) -> str:
    """`str.capitalize` would lower the capitals of a user's names."""
    return text[:1].upper() + text[1:]


def scale(metric: Metric) -> int:
    """A share of right answers is shown in per cent, and a difference of two in points."""
    return 100 if metric.values == "yes or no" else 1


def titled(metric: Metric, unit: str = "%") -> str:
    return f"{metric.word}, {unit}" if scale(metric) > 1 else metric.word


def score(value: float | None, metric: Metric, sign: str = "", digits: int = 4) -> str:
    return number(value and scale(metric) * value, f"{sign}.{digits - 2 * (scale(metric) > 1)}f")


def with_error(
    mean: float | None, error: float | None, metric: Metric, sign: str = "", digits: int = 4
) -> str:
    plus_minus = f" ± {score(error, metric, digits=digits)}" if error is not None else ""
    return score(mean, metric, sign, digits) + plus_minus


def bounds(interval: Interval | None, metric: Metric, digits: int = 4) -> str:
    return (
        " to ".join(score(end, metric, "+", digits) for end in (interval.low, interval.high))
        if interval
        else ""
    )


def size(value: float, metric: Metric, rounding: str = ROUND_HALF_EVEN) -> str:
    """Of a difference, to two figures."""
    return f"{float(Context(2, rounding).create_decimal(f'{scale(metric) * abs(value):.9g}')):g}"


def amount(value: float, metric: Metric, bound: bool = False) -> str:
    """Its size with its unit. A bound is rounded up, so that it claims no more than is known."""
    figures = size(value, metric, ROUND_UP if bound else ROUND_HALF_EVEN)
    if scale(metric) > 1:
        return f"{figures} {metric.word} point{'s' * (figures != '1')}"
    return f"{figures} of {metric.word}"


def duration(seconds: float) -> str:
    for unit, length in (("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds:.2f} s"


def listing(words: Iterable[object], most: int = 100, joint: str = "and") -> str:
    texts = list(dict.fromkeys(map(str, words)))
    *others, last = [*texts[: most - 1], f"{len(texts) - most + 1:,} more"] if len(texts) > most else texts
    return f"{', '.join(others)} {joint} {last}" if others else last


def the_widths(values: Iterable[int]) -> str:
    widths = sorted(set(values))
    return f"width{'s' * (len(widths) > 1)} {ranges(widths)}"


def ranges(values: Sequence[int]) -> str:
    """Of widths or seeds."""
    return spans(values, EN_DASH)


def axis_value(value: Any) -> str:
    return "tuned" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def setting(axis: str, value: Any) -> str:
    """Such as "depth 3". A backbone or an optimiser is known by its name alone."""
    named = isinstance(value, str) and AXES[axis].holder != "head"
    return axis_value(value) if named else f"{AXES[axis].word} {axis_value(value)}"


def detail(variant: Variant) -> str:
    """What tells a variant from the head's others."""
    return ", ".join(setting(axis, variant.setting[axis]) for axis in variant.telling)


def label(variant: Variant) -> str:
    return ", ".join(filter(None, [variant.head, detail(variant)]))


def csv_text(table: pl.DataFrame) -> str:
    """An apostrophe keeps a spreadsheet from reading a name as a formula. A class called -1 is none."""
    text = cs.string()
    is_number = text.str.contains(r"^[+-]?\d+(\.\d+)?$")
    guarded = text.str.replace(r"^(\s*[=+@-]|[\t\r])", "'${1}")
    return table.with_columns(pl.when(is_number).then(text).otherwise(guarded)).write_csv()
