"""The tables and the methods as LaTeX. A table fits the text of a plain article without being shrunk."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import cache
from string import ascii_lowercase
from typing import NamedTuple

from pylatexenc.latexencode import RULE_CALLABLE, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from qtlbench.analysis.report.formats import OPTIMISTIC, sentence_case
from qtlbench.analysis.report.references import bibliography, set_citations
from qtlbench.analysis.report.tables.text import TextTable
from qtlbench.analysis.report.words import Words

LONGEST_FLOAT = 24  # lines; a longer table breaks across pages
MOST_CHARACTERS = 400  # of a cell
LONGEST_WORD = 14  # characters; a longer one may break anywhere
TEXT_WIDTH, GAP = 345, 6  # points: the narrowest of the standard classes, and between two columns

_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper,margin=25mm]{geometry}
\usepackage{booktabs,longtable}
\begin{document}
"""
# They would be read by \\ or as ligatures, or the default font has another sign in their place.
_AWKWARD = {character: character for character in "[]*`"} | {"|": r"\textbar", '"': r"\texttt{\char34}"}
_IN_EVERY_FONT = re.compile(
    r"""(\\([`'^~"=.]|[uvHcr]\b)\{?([a-zA-Z]|\\i)\}?|\\ensuremath\{(-|\\(pm|pi|theta))\})$"""
)
_ALSO = "ßøØæÆœŒłŁ\N{EN DASH}\N{EM DASH}\N{DEGREE SIGN}\N{MULTIPLICATION SIGN}“”"
_library = UnicodeToLatexEncoder(replacement_latex_protection="none", unknown_char_warning=False)


def _exceptions(text: str, position: int) -> tuple[int, str] | None:
    """pdfLaTeX stops at a character that it has no font for, so it prints the code point instead."""
    character = text[position]
    if character in _AWKWARD:
        return 1, _AWKWARD[character]
    printable = character.isprintable()
    if printable and (
        character.isascii()
        or character in _ALSO
        or _IN_EVERY_FONT.match(_library.unicode_to_latex(character))
    ):
        return None
    code = f"{{[U+{ord(character):04X}]}}"
    return 1, rf"\ifdefined\Umathcode{{}}{character}\else{code}\fi" if printable else code


_encoder = UnicodeToLatexEncoder(
    conversion_rules=[UnicodeToLatexConversionRule(RULE_CALLABLE, _exceptions), "defaults"],
    replacement_latex_protection="braces-all",
)


@cache
def escape(text: str) -> str:
    return re.sub("-(?=-)", "-{}", _encoder.unicode_to_latex(re.sub(r"\s+", " ", text)))


def _pieces(word: str) -> list[str]:
    """Between which a line may break."""
    parts = re.findall(r"[^-/_]*[-/_]+|[^-/_]+", unicodedata.normalize("NFC", word))
    return [piece for p in parts for piece in ([p] if _points(p) <= 5 * LONGEST_WORD else p)]


def _breakable(text: str) -> str:
    return re.sub(r"\S+", lambda word: r"\allowbreak{}".join(map(escape, _pieces(word[0]))), text)


@cache
def _points(text: str) -> float:
    """At least its width in the 8-point Computer Modern of \\footnotesize."""
    widths = {" .,:;'!()[]fijlt-": 3.4, "0123456789": 4.3, "abcdeghknopqrsuvxyz/_\N{EN DASH}": 4.8}
    known = (next((w for some, w in widths.items() if c in some), None) for c in text)
    return sum(
        w or (42 if "U+" in escape(c) else 7.2 + 1.6 * (c in "MW\N{EM DASH}œæÆŒ"))
        for w, c in zip(known, text, strict=True)
    )


def files(words: Words, tables: Mapping[str, TextTable]) -> dict[str, str]:
    given = words.results.given
    caveat = f" {OPTIMISTIC}" * given.optimistic
    made = {
        f"tables/{name}.tex": _table(
            name, f"{given.name}. {words.say('captions.table', name)}{caveat}", table
        )
        for name, table in tables.items()
    }
    inputs = "".join(f"\\input{{{name}}}\\clearpage\n" for name in tables)
    methods = words.say("methods.paragraph")
    return made | {
        "tables/all.tex": f"%{caveat}\n" * given.optimistic + f"{_PREAMBLE}{inputs}\\end{{document}}\n",
        "methods.tex": "\n".join([r"\begin{sloppypar}", _prose(methods), r"\end{sloppypar}", ""]),
        "references.bib": bibliography(methods, escape),
    }


def _prose(text: str) -> str:
    def with_names(piece: str) -> str:
        parts = enumerate(re.split(r"`([^`]+)`", piece))
        return "".join(
            rf"\texttt{{{_breakable(part)}}}" if place % 2 else _breakable(part) for place, part in parts
        )

    return set_citations(text, with_names, lambda key: rf"\cite{{{key}}}")


class _Column(NamedTuple):
    title: str
    cells: list[str]
    numeric: bool
    marks: list[str]  # each cell's notes

    @property
    def natural(self) -> float:
        """Its width with no cell broken. A title is broken between its words."""
        cells = (_points(cell) + 4 * len(mark) for cell, mark in zip(self.cells, self.marks, strict=True))
        return GAP + max(*cells, *(_points(piece) for word in self.title.split() for piece in _pieces(word)))

    @property
    def least(self) -> float:
        if self.numeric:
            return self.natural
        pieces = (
            piece for text in {self.title, *self.cells} for word in text.split() for piece in _pieces(word)
        )
        marks = 4 * max(map(len, self.marks))
        return min(self.natural, GAP + marks + max(30, *map(_points, pieces)))


def _table(name: str, caption: str, table: TextTable) -> str:
    blank = [""] * len(table.rows)
    columns = [
        _Column(title, [cell[:MOST_CHARACTERS] for cell in cells], numeric, blank)
        for title, numeric, *cells in zip(table.header, table.numeric, *table.rows, strict=True)
    ]
    notes, caption = "", _prose(caption)
    if columns[-1].title == "note":
        marks, notes = _lettered(columns.pop().cells)
        marked = table.header.index("verdict") if "verdict" in table.header else 0
        columns[marked] = columns[marked]._replace(marks=marks)
    lines = ["% Needs \\usepackage{booktabs,longtable}"]
    for position, part in enumerate(_parts(columns[: table.names], columns[table.names :])):
        title = rf"\caption{{{caption}}}\label{{tab:{name}}}"
        more = rf"\caption{{Further columns of table~\ref{{tab:{name}}}.}}"
        lines += _set(part, more if position else title, notes * any(any(c.marks) for c in part))
    return "\n".join([*lines, ""])


def _parts(names: list[_Column], others: list[_Column]) -> Iterator[list[_Column]]:
    """A table that is too wide goes on in another, which repeats the names of its rows."""
    if sum(column.least for column in names) > 0.6 * TEXT_WIDTH:  # so many that they become one phrase
        cells = zip(*([f"{c.title} {cell}" * bool(cell) for cell in c.cells] for c in names[1:]), strict=True)
        names = [
            names[0],
            _Column("in", [", ".join(filter(None, row)) for row in cells], False, names[1].marks),
        ]
    part = list(names)
    for column in others:
        if len(part) > len(names) and sum(other.least for other in [*part, column]) > TEXT_WIDTH:
            yield part
            part = list(names)
        part.append(column)
    yield part


def _widths(columns: list[_Column]) -> list[float]:
    """Each gets its least, and then those that need little more are served first."""
    widths = [column.least for column in columns]
    for position in sorted(range(len(columns)), key=lambda p: columns[p].natural - widths[p]):
        widths[position] = min(columns[position].natural, widths[position] + max(TEXT_WIDTH - sum(widths), 0))
    return widths


def _set(columns: list[_Column], caption: str, notes: str) -> list[str]:
    layout, titles, cells, height = "", [], [], 1.0
    for column, width in zip(columns, _widths(columns), strict=True):
        wraps, side = width < column.natural, "lr"[column.numeric]
        height = max(height, column.natural / width * (1 + wraps / 2))
        layout += rf"p{{{(width - GAP) / TEXT_WIDTH:.3f}\linewidth}}" if wraps else side
        titles.append(rf"\shortstack[{side}]{{{_stacked(column.title, width - GAP)}}}")
        texts = (r"\raggedright " + _breakable(cell) if wraps else escape(cell) for cell in column.cells)
        marks = (rf"\textsuperscript{{{mark}}}" * bool(mark) for mark in column.marks)
        cells.append([text + mark for text, mark in zip(texts, marks, strict=True)])
    top = [r"\toprule", " & ".join(titles) + r" \\", r"\midrule"]
    body = [" & ".join(row) + r" \tabularnewline" for row in zip(*cells, strict=True)]
    small = rf"\fontsize{{8}}{{9.5}}\selectfont\setlength{{\tabcolsep}}{{{GAP // 2}pt}}"
    below = [rf"\par\smallskip\raggedright {notes}\par"] * bool(notes)
    if len(body) * height + len(notes) / 80 > LONGEST_FLOAT:
        start = [rf"\begingroup{small}", rf"\begin{{longtable}}{{@{{}}{layout}@{{}}}}", caption + r"\\"]
        repeated = [*top, r"\endfirsthead", *top, r"\endhead", r"\bottomrule", r"\endfoot"]
        return [*start, *repeated, *body, r"\end{longtable}", *below, r"\endgroup"]
    start = [
        r"\begin{table}[htbp]",
        caption,
        rf"\smallskip\centering{small}",
        rf"\begin{{tabular}}{{@{{}}{layout}@{{}}}}",
    ]
    return [*start, *top, *body, r"\bottomrule", r"\end{tabular}", *below, r"\end{table}"]


def _stacked(title: str, width: float) -> str:
    lines = [""]
    for word in title.split():
        for position, piece in enumerate(_pieces(word)):
            longer = lines[-1] + " " * bool(lines[-1] and not position) + piece
            lines[-1:] = [longer] if _points(longer) <= width or not lines[-1] else [lines[-1], piece]
    return r"\\".join(rf"\strut {escape(line)}" for line in lines)


def _lettered(cells: list[str]) -> tuple[list[str], str]:
    """Letters in place of each cell's notes, and what they stand for."""
    notes = [list(filter(None, cell.split("; "))) for cell in cells]
    distinct = enumerate(dict.fromkeys(note for own in notes for note in own))
    letters = {note: ascii_lowercase[place % 26] * (place // 26 + 1) for place, note in distinct}
    key = (rf"\textsuperscript{{{mark}}}{_breakable(sentence_case(note))}." for note, mark in letters.items())
    return [",".join(letters[note] for note in own) for own in notes], " ".join(key)
