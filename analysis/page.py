"""The self-contained page."""

import re
from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from qtlbench.analysis.colours import looks
from qtlbench.analysis.figures import Picture
from qtlbench.analysis.findings import Findings
from qtlbench.analysis.formats import amount, count, ranges
from qtlbench.analysis.opening import opening
from qtlbench.analysis.provenance import provenance, settings_text
from qtlbench.analysis.remarks import remarks
from qtlbench.analysis.study import METRICS
from qtlbench.analysis.tables import Table


def _prose(text: str) -> Markup:
    """Escaped, with a name in backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def write_page(
    findings: Findings, tables: dict[str, Table], pictures: dict[str, Picture], path: Path
) -> None:
    environment = Environment(
        loader=PackageLoader("qtlbench.analysis"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "prose": _prose,
        "base64": lambda data: b64encode(data).decode(),
        "counted": count,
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
        custom={variant.head: variant.spec.custom for variant in study.variants if variant.spec.custom},
        provenance=provenance(study),
        settings=settings_text(study),
    )
    path.write_text(page, encoding="utf-8")
