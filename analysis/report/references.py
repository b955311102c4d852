"""Citations. In a sentence they are marks, which the page and LaTeX each set in their own way."""

import re
import tomllib
from collections.abc import Callable
from functools import cache
from importlib.resources import files

_MARK = re.compile(r"⟦([a-z]+\d{4})⟧")


@cache
def _works() -> dict[str, dict[str, str]]:
    return tomllib.loads((files("qtlbench.analysis.report") / "references.toml").read_text("utf-8"))


def cite(key: str) -> str:
    return f"⟦{key}⟧"


def cite_for(name: str) -> str:
    """The works behind a data set, a backbone, an optimiser or a circuit's paper, where they are known."""
    return " ".join(
        cite(key) for key, work in _works().items() if re.search(work.get("for", "$^."), name, re.I)
    )


def set_citations(text: str, prose: Callable[[str], str], citation: Callable[[str], str]) -> str:
    pieces = enumerate(_MARK.split(text))
    return "".join(
        citation(piece) if place % 2 and piece in _works() else prose(piece) for place, piece in pieces
    )


def author_and_year(key: str) -> str:
    work = _works()[key]
    first, *others = (name.split(",")[0] for name in work["author"].split(" and "))
    rest = f" and {others[0]}" if len(others) == 1 and others != ["others"] else " et al." * bool(others)
    return f"({first}{rest} {work['year']})"


def bibliography(text: str, escape: Callable[[str], str]) -> str:
    """As BibTeX, the works that this text cites."""
    entries = []
    for key in dict.fromkeys(key for key in _MARK.findall(text) if key in _works()):
        work = {name: escape(value) for name, value in _works()[key].items() if name != "for"}
        kind = "article" if "journal" in work else "inproceedings" if "booktitle" in work else "misc"
        work["title"] = f"{{{work['title']}}}"  # keeps its capitals
        fields = "".join(f"  {name} = {{{value}}},\n" for name, value in work.items())
        entries.append(f"@{kind}{{{key},\n{fields}}}\n")
    return "\n".join(entries)
