"""Numbers and lists, as a reader sees them."""

from collections.abc import Iterable, Sequence

from qtlbench.analysis.statistics.intervals import Interval
from qtlbench.analysis.statistics.results import ACCURACY, Metric
from qtlbench.wording import spans

MINUS = "\N{MINUS SIGN}"
EN_DASH = "\N{EN DASH}"
OPTIMISTIC = "These figures are optimistic: each run's epoch was chosen on the split that is reported."


def number(value: float | None, form: str) -> str:
    if value is None:
        return ""
    text = format(value, form)
    if not float(text.replace(",", "")):
        text = text.lstrip("+-")
    return text.replace("-", MINUS, 1) if text.startswith("-") else text


def score(value: float | None, column: str, sign: str = "", digits: int = 4) -> str:
    """Accuracy in per cent, or a difference of it in points; every other score as it is."""
    if value is not None and "accuracy" in column:
        return number(100 * value, f"{sign}.{digits - 2}f")
    return number(value, f"{sign}.{digits}f")


def with_error(mean: float | None, error: float | None, column: str, sign: str = "", digits: int = 4) -> str:
    plus_minus = f" ± {score(error, column, digits=digits)}" if error is not None else ""
    return score(mean, column, sign, digits) + plus_minus


def bounds(interval: Interval | None, metric: Metric) -> str:
    if not interval:
        return ""
    return f"{score(interval.low, metric.column, '+')} to {score(interval.high, metric.column, '+')}"


def amount(value: float, metric: Metric) -> str:
    """The size of a difference, to two figures, with its unit."""
    if metric == ACCURACY:
        points = f"{float(f'{100 * value:.2g}'):g}"
        return f"{points} accuracy point{'s' * (points != '1')}"
    return f"{float(f'{value:.2g}'):g} of loss"


def duration(seconds: float) -> str:
    for unit, length in (("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds:.2f} s"


def listing(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def the_widths(values: Sequence[int]) -> str:
    return f"width{'s' * (len(values) > 1)} {ranges(values)}"


def ranges(values: Sequence[int]) -> str:
    return spans(values, EN_DASH)
