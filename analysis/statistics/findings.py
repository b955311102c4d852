"""Everything that the report states, computed once for the page, the figures and the files."""

from dataclasses import dataclass

from qtlbench.analysis.statistics import summaries, trends
from qtlbench.analysis.statistics.contrasts import part_questions, setting_questions
from qtlbench.analysis.statistics.published import Published, load_published
from qtlbench.analysis.statistics.results import Row, Study, Variant
from qtlbench.analysis.statistics.summaries import Group
from qtlbench.analysis.statistics.verdicts import Comparison, by_width, compare, primary_questions


@dataclass(frozen=True)
class Findings:
    study: Study
    primary: list[Comparison]
    by_width: list[Comparison]
    parts: list[Comparison]
    settings: list[Comparison]
    cells: list[Group]
    overall: list[Group]
    shared: list[Group]
    chosen: list[Group]  # each head's best cell on validation
    drawn: list[Variant]
    majority: Row
    fits: list[trends.Fit]
    extrapolations: list[trends.Extrapolation]
    crossovers: list[trends.Crossover]
    published: Published | None

    @property
    def setting_note(self) -> str:
        """For a caption, when `drawn` is not every variant."""
        everything = len(self.drawn) == len(self.study.variants)
        return "" if everything else " Each head is at the setting that is best on validation."

    def cells_of(self, variant: Variant) -> list[Group]:
        return [cell for cell in self.cells if cell.variant is variant]


def analyse(study: Study) -> Findings:
    questions = primary_questions(study)
    cells, overall = summaries.by_cell(study), summaries.over_all_widths(study)
    return Findings(
        study=study,
        primary=compare(study, questions),
        by_width=compare(study, by_width(questions)),
        parts=compare(study, part_questions(study)),
        settings=compare(study, setting_questions(study)),
        cells=cells,
        overall=overall,
        shared=summaries.over_shared_widths(study),
        chosen=summaries.best_on_validation(study, cells),
        drawn=summaries.variants_to_draw(study, overall),
        majority=summaries.majority_baseline(study),
        fits=trends.fits(study),
        extrapolations=trends.extrapolations(study),
        crossovers=trends.crossovers(study, questions),
        published=load_published(study.settings.published) if study.settings.published else None,
    )
