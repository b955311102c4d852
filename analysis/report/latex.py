"""The tables as LaTeX: one file each to \\input, and all.tex, a document that holds them all."""

import unicodedata
from pathlib import Path
from string import ascii_lowercase

from qtlbench.analysis.report.display import Table
from qtlbench.analysis.report.formats import EN_DASH, MINUS, OPTIMISTIC
from qtlbench.analysis.statistics.results import Study

LONGEST_FLOAT = 32  # rows; a longer table breaks across pages
MOST_CHARACTERS = 400  # of a cell

_SPECIAL = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*`"},  # they would be read by \\ or as ligatures
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
    **{MINUS: "$-$", EN_DASH: "--", "±": r"$\pm$", "ß": r"\ss{}", "ø": r"\o{}", "æ": r"\ae{}", "ł": r"\l{}"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper,landscape,margin=15mm]{geometry}
\usepackage{booktabs,longtable}
\begin{document}
\setlength{\LTcapwidth}{\linewidth}
"""


def escape(text: str) -> str:
    escaped = "".join(map(_character, unicodedata.normalize("NFC", " ".join(text.split()))))
    return escaped.replace("---", "-{}-{}-")


def _character(character: str) -> str:
    if character in _SPECIAL:
        return _SPECIAL[character]
    if character.isascii() and character.isprintable():
        return character
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    # pdfLaTeX stops at a character that it has no font for; XeLaTeX and LuaLaTeX can print it.
    code = f"{{[U+{ord(character):04X}]}}"
    return rf"\ifdefined\Umathcode{{}}{character}\else{code}\fi{{}}" if character.isprintable() else code


def write_tables(study: Study, tables: dict[str, Table], folder: Path) -> None:
    folder.mkdir()
    for name, table in tables.items():
        caption = f"{study.given.name}. {table.caption}" + f" {OPTIMISTIC}" * study.given.optimistic
        (folder / f"{name}.tex").write_text(_table(name, caption, table), encoding="utf-8")
    inputs = "".join(f"\\input{{{name}}}\\clearpage\n" for name in tables)
    caveat = f"% {OPTIMISTIC}\n" * study.given.optimistic
    (folder / "all.tex").write_text(f"{caveat}{_PREAMBLE}{inputs}\\end{{document}}\n", encoding="utf-8")


def _table(name: str, caption: str, table: Table) -> str:
    rows = [[escape(cell[:MOST_CHARACTERS]) for cell in row] for row in table.rows]
    header, numeric, caption = list(map(escape, table.header)), table.numeric, escape(caption)
    if header[-1] == "note":
        caption += _move_notes_to_caption(rows, header.index("verdict") if "verdict" in header else 0)
        header, numeric = header[:-1], numeric[:-1]
    wide = [max(len(row[column]) for row in table.rows) > 60 for column in range(len(header))]
    alignment = "".join("p{9cm}" if long else "lr"[right] for long, right in zip(wide, numeric, strict=True))
    top = [r"\toprule", _line(header), r"\midrule"]
    body = list(map(_line, rows))
    title = rf"\caption{{{caption}}}\label{{tab:{name}}}"
    small = r"\footnotesize\setlength{\tabcolsep}{4pt}"
    if len(rows) > LONGEST_FLOAT:
        start = [rf"\begingroup{small}", rf"\begin{{longtable}}{{{alignment}}}", title + r"\\"]
        repeated = [*top, r"\endfirsthead", *top, r"\endhead", r"\bottomrule", r"\endfoot"]
        lines = [*start, *repeated, *body, r"\end{longtable}", r"\endgroup"]
    else:
        start = [
            r"\begin{table}[htbp]",
            rf"\centering{small}",
            title,
            rf"\smallskip\begin{{tabular}}{{{alignment}}}",
        ]
        lines = [*start, *top, *body, r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(["% Needs \\usepackage{booktabs,longtable}", *lines, ""])


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _move_notes_to_caption(rows: list[list[str]], marked: int) -> str:
    """Replaces the last column by letters on the marked one, and returns what they stand for."""
    marks: dict[str, str] = {}
    for row in rows:
        notes = [note for note in row.pop().split("; ") if note]
        for note in notes:
            laps, position = divmod(len(marks), len(ascii_lowercase))
            marks.setdefault(note, ascii_lowercase[position] * (laps + 1))
        if notes:
            row[marked] += rf"\textsuperscript{{{','.join(marks[note] for note in notes)}}}"
    return "".join(
        rf" \textsuperscript{{{mark}}}{note[0].upper()}{note[1:]}." for note, mark in marks.items()
    )
