"""The report's sentences, which are the macros of templates/words. Backticks in them mark a name."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from importlib.metadata import version
from operator import attrgetter
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from qtlbench.analysis.report import formats, references
from qtlbench.analysis.statistics import conclusion, trends, verdicts
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import Variant
from qtlbench.heads import catalogue
from qtlbench.sweeps.axes import AXES
from qtlbench.wording import counted

MOST_NAMED = 3  # variants of one head; more are counted
_END = "\f"  # of one item in a macro that gives several


def _code(name: object) -> str:
    return f"`{name}`"


def _tidy(text: str) -> str:
    """A template's line breaks are only for its readers."""
    return re.sub(r" (?=[.,;:)](?: |$))", "", " ".join(text.split()))


def _grouped(items: Iterable[Any], *paths: str) -> list[tuple[Any, ...]]:
    """Jinja's groupby, on several attributes, and in the order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[tuple(attrgetter(path)(item) for path in paths)].append(item)
    return [(*key, group) for key, group in groups.items()]


templates = Environment(
    loader=PackageLoader("qtlbench.analysis.report"),
    autoescape=lambda name: ".html" in (name or ""),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_FORMATS = "amount axis_value detail duration listing number ranges scale score sentence_case size the_widths"
templates.filters |= {name: getattr(formats, name) for name in _FORMATS.split()}
templates.filters |= {"code": _code, "counted": counted, "grouped": _grouped, "thousands": "{:,}".format}
templates.tests["starting"] = str.startswith
templates.globals |= {"END": _END, "AXES": AXES, "OPTIMISTIC": formats.OPTIMISTIC, "setting": formats.setting}
templates.globals |= {"cite": references.cite, "cite_for": references.cite_for, "version": version}
templates.globals |= {"answers": conclusion, "trends": trends, "verdicts": verdicts, "catalogue": catalogue}


class Words:
    """`words.say("opening.reason")` is that macro's text for these findings."""

    def __init__(self, findings: Findings) -> None:
        self.findings, self.results = findings, findings.results
        self._modules: dict[str, Any] = {}

    def items(self, name: str, *arguments: Any) -> list[str]:
        file, macro = name.split(".")
        if file not in self._modules:
            self._modules[file] = templates.get_template(f"words/{file}.j2").make_module(self.context)
        return list(filter(None, map(_tidy, getattr(self._modules[file], macro)(*arguments).split(_END))))

    def say(self, name: str, *arguments: Any) -> str:
        return " ".join(self.items(name, *arguments))

    def labelled(self, name: str) -> list[tuple[str, str]]:
        """Of a macro whose items are "label: text". Those without a text are left out."""
        parts = (item.partition(": ") for item in self.items(name))
        return [(title, text) for title, _, text in parts if text]

    @property
    def context(self) -> dict[str, Any]:
        given = self.results.given
        return {"findings": self.findings, "results": self.results, "given": given, "words": self}

    def names(self, variants: Iterable[Variant]) -> str:
        """Heads that are meant at the same settings share one note of them, which comes last."""
        noted = defaultdict(list)
        for head, own in _grouped(dict.fromkeys(variants), "head"):
            noted[self._which_settings(head, own)].append(f"`{head}`")
        words = noted.pop("", [])
        for note, heads in noted.items():
            scope = {1: "", 2: "both "}.get(len(heads), "all of ")
            words.append(f"{scope}{formats.listing(heads)} ({note})")
        return formats.listing(words)

    def _which_settings(self, head: str, own: Sequence[Variant]) -> str:
        settings = len(self.results.of(head))
        if len(own) == settings:
            return f"all {settings} settings" if settings > MOST_NAMED else ""
        if len(own) == 1 or settings <= MOST_NAMED:
            return "; ".join(map(formats.detail, own))
        return f"{len(own)} of {settings} settings"

    def values(self, column: str, quantum: bool = False) -> list[Any]:
        """Those of a column of the runs, among the heads that an axis of that name affects."""
        variants = [v for v in self.results.variants if v.spec.is_quantum or not quantum]
        affected = [v for v in variants if column not in AXES or AXES[column].affects(v.spec)]
        return sorted({value for variant in affected for value in variant.runs[column].drop_nulls()})

    @cached_property
    def versions(self) -> dict[str, list[str]]:
        """Of what trained the runs."""
        seen = defaultdict(set)
        for text in self.values("versions"):
            for name, value in json.loads(text).items():
                seen[name].add(str(value))
        return {name: sorted(values) for name, values in seen.items()}
