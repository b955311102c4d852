"""Our figures beside a paper's, as tables."""

from collections.abc import Callable

from qtlbench.analysis.report.display import Columns, Table, name_columns, tabulate
from qtlbench.analysis.report.formats import duration, ranges, with_error
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.published import Match
from qtlbench.analysis.statistics.results import Study


def published_tables(findings: Findings) -> dict[str, Table]:
    study, published = findings.study, findings.published
    if not published:
        return {}
    overall = "Our means over the widths given, beside the published means over the paper's own widths."
    by_width = "Our figures beside the published ones, by width."
    return {
        "published": _beside(study, overall, published.match_overall(study)),
        "published-by-width": _beside(study, by_width, published.match_cells(findings.cells)),
    }


def _beside(study: Study, caption: str, matches: list[Match]) -> Table:
    accuracies = [match.theirs["accuracy"] for match in matches]
    digits = 3 if all(accuracy == round(accuracy, 3) for accuracy in accuracies) else 4  # the paper's own

    def ours(word: str) -> Callable[[Match], object]:
        name = f"test_{word}"
        return lambda m: (
            m.theirs.get(word) and with_error(m.ours.mean[name], m.ours.se[name], word, "", digits)
        )

    def theirs(word: str) -> Callable[[Match], object]:
        return lambda m: with_error(m.theirs.get(word), m.theirs.get(f"{word}_se"), word, "", digits)

    columns: Columns = {
        **name_columns(study, lambda match: match.ours.variant),
        "widths": lambda match: ranges([qubits for qubits in match.ours.widths if qubits]),
        "source": lambda match: match.theirs.get("source"),
        "loss": ours("loss"),
        "published loss": theirs("loss"),
        "accuracy, %": ours("accuracy"),
        "published, %": theirs("accuracy"),
        "F1": ours("f1"),
        "published F1": theirs("f1"),
        "time": lambda match: match.theirs.get("minutes") and duration(match.ours.mean["seconds"]),
        "published time": lambda m: m.theirs.get("minutes") and duration(60 * m.theirs["minutes"]),
    }
    return tabulate(caption, matches, columns)
