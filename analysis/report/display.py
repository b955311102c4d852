"""A table of text, as the page and LaTeX set it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from qtlbench.analysis.statistics.results import AXES, Study, Variant

Columns = Mapping[str, Callable[[Any], object]]

_WORDS = {"head", "control", "against", "part", "score", "verdict", "would help", "note", "trend", "finding"}
_WORDS |= {"over", "class", "run", "cause", "source", "optimiser", "simulator", "widths", "CNOTs cancel at"}


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]

    @property
    def numeric(self) -> list[bool]:
        return [title not in _WORDS for title in self.header]


def tabulate(caption: str, items: Iterable[Any], columns: Columns, above: Iterable[dict] = ()) -> Table:
    """A column with nothing in it is dropped."""
    rows = [*above, *({title: cell(item) for title, cell in columns.items()} for item in items)]
    header = [title for title in columns if any(row.get(title) not in (None, "") for row in rows)]
    texts = [["" if row.get(title) is None else str(row[title]) for title in header] for row in rows]
    return Table(caption, header, texts)


def name_columns(study: Study, variant_of: Callable[[Any], Variant]) -> Columns:
    def value(axis: str) -> Callable[[Any], object]:
        return lambda item: f"{v:.4g}" if isinstance(v := variant_of(item).setting.get(axis), float) else v

    return {"head": lambda item: variant_of(item).head, **{AXES[axis]: value(axis) for axis in study.axes}}
