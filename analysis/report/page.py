"""The self-contained page."""

import ast
import re
from base64 import b64encode
from pathlib import Path

import tomlkit
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from qtlbench.analysis.report.answer import opening
from qtlbench.analysis.report.colours import looks
from qtlbench.analysis.report.display import Table
from qtlbench.analysis.report.figures import Picture
from qtlbench.analysis.report.formats import amount, ranges
from qtlbench.analysis.report.provenance import provenance
from qtlbench.analysis.report.remarks import remarks
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import METRICS
from qtlbench.heads.catalogue import CustomCircuit
from qtlbench.wording import counted


def _prose(text: str) -> Markup:
    """Escaped, with a name in backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _definition(circuit: CustomCircuit) -> str:
    """The function alone: the rest of a user's file may not be meant for the page's readers."""
    for node in ast.walk(ast.parse(circuit.source)):
        if isinstance(node, ast.FunctionDef) and node.name == circuit.function:
            return ast.get_source_segment(circuit.source, node) or node.name
    return f"{circuit.function} in {Path(circuit.filename).name}"


def write_page(
    findings: Findings, tables: dict[str, Table], pictures: dict[str, Picture], path: Path
) -> None:
    environment = Environment(
        loader=PackageLoader("qtlbench.analysis.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "prose": _prose,
        "base64": lambda data: b64encode(data).decode(),
        "counted": counted,
    }
    study = findings.study
    page = environment.get_template("page.html.j2").render(
        study=study,
        findings=findings,
        widths=ranges(sorted(set(study.runs["qubits"]) - {0})),
        seeds=study.runs["seed"].n_unique(),
        margins=[amount(study.margin(metric), metric) for metric in METRICS],
        opening=opening(findings),
        remarks=remarks(findings),
        tables=tables,
        pictures=pictures,
        looks=looks(study.heads),
        custom={v.head: _definition(v.spec.custom) for v in study.variants if v.spec.custom},
        provenance=provenance(study),
        settings=tomlkit.dumps(study.given.document),
    )
    path.write_text(page, encoding="utf-8")
