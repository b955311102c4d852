"""The self-contained page, and its first screen alone."""

import ast
import re
from base64 import b64encode
from collections.abc import Mapping
from typing import Any

import tomlkit
from markupsafe import Markup, escape

from qtlbench.analysis.report.references import author_and_year, set_citations
from qtlbench.analysis.report.tables.scores import best
from qtlbench.analysis.report.tables.text import TextTable
from qtlbench.analysis.report.words import Words, templates
from qtlbench.heads.circuits.source import CircuitSource, PythonFile


def _prose(text: str) -> Markup:
    """Escaped, with a name in backticks set as code."""
    cited = set_citations(text, str, author_and_year)
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(cited))))


def _definition(circuit: CircuitSource) -> str:
    """The function alone: the rest of a user's file may not be meant for the page's readers."""
    if not isinstance(circuit.origin, PythonFile):
        return circuit.text
    functions = (node for node in ast.walk(ast.parse(circuit.text)) if isinstance(node, ast.FunctionDef))
    own = (ast.get_source_segment(circuit.text, node) for node in functions if node.name == circuit.function)
    return next(own, None) or ""


templates.filters |= {"prose": _prose, "definition": _definition}
templates.filters["base64"] = lambda content: Markup(b64encode(content).decode())


def first_screen(words: Words) -> str:
    return templates.get_template("notebook.html.j2").render(words.context, table=best(words.findings))


def whole_page(
    words: Words, tables: Mapping[str, TextTable], figures: Mapping[str, Any], files: Mapping[str, bytes]
) -> str:
    """`figures` has each one's caption and size, and `files` all that can be saved from the page."""
    settings = tomlkit.dumps(words.results.given.document)
    template = templates.get_template("page.html.j2")
    return template.render(words.context, tables=tables, figures=figures, files=files, settings=settings)
