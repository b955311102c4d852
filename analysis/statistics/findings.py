"""Everything that a report states. Each part is computed when it is first wanted, and only once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qtlbench.analysis.statistics import classes, questions, summaries, trends
from qtlbench.analysis.statistics.conclusion import (
    Conclusion,
    Health,
    conclude,
    hidden_wins,
    training_health,
    what_would_help,
)
from qtlbench.analysis.statistics.published import Published, load_published
from qtlbench.analysis.statistics.results import Results, Row, Variant
from qtlbench.analysis.statistics.summaries import Group
from qtlbench.analysis.statistics.verdicts import Comparison, compare

MOST_IN_HEADLINE = 15  # pairs of heads


@dataclass(frozen=True)
class Findings:
    results: Results

    @cached_property
    def asked(self) -> list[questions.Question]:
        return questions.verdict_questions(self.results, self.results.variants)

    @cached_property
    def primary(self) -> list[Comparison]:
        return compare(self.results, self.asked)

    @cached_property
    def by_width(self) -> list[Comparison]:
        return compare(self.results, questions.by_width(self.asked))

    @cached_property
    def headline(self) -> list[Comparison]:
        """The primary comparisons; where they are many, those of each circuit's best setting."""
        crowded = len(self.asked) > MOST_IN_HEADLINE
        return [c for c in self.primary if not crowded or c.question.variant in self.best_settings]

    @cached_property
    def further_widths(self) -> list[Comparison]:
        """By width, but for a circuit with one width, whose primary comparison is the same."""
        pooled = {c.question: c.widths for c in self.primary}
        return [c for c in self.by_width if c.widths != pooled[c.question._replace(qubits=None)]]

    @cached_property
    def parts(self) -> list[Comparison]:
        """A comparison that is also a verdict keeps the verdict's interval."""
        judged = [c for c in self.primary if c.question.role == questions.CONTROL and c.question.against]
        return judged + compare(self.results, questions.further_parts(self.results))

    @cached_property
    def settings(self) -> list[Comparison]:
        return compare(self.results, questions.setting_questions(self.results))

    @cached_property
    def rescored(self) -> list[Comparison]:
        """Of heads trained without noise and scored under it, and of heads scored from shots."""
        return compare(self.results, questions.verdict_questions(self.results, self.results.rescored))

    @cached_property
    def conclusion(self) -> Conclusion:
        return conclude(self.results, self.primary)

    @cached_property
    def wins_by_width(self) -> list[Comparison]:
        return hidden_wins(self.primary, self.by_width)

    @cached_property
    def would_help(self) -> str | None:
        return what_would_help(self.primary)

    @cached_property
    def health(self) -> Health:
        return training_health(self.results)

    @cached_property
    def cells(self) -> list[Group]:
        return summaries.by_cell(self.results, self.results.variants)

    @cached_property
    def rescored_cells(self) -> list[Group]:
        return summaries.by_cell(self.results, self.results.rescored)

    @cached_property
    def overall(self) -> list[Group]:
        return summaries.over_all_widths(self.results)

    @cached_property
    def shared(self) -> list[Group]:
        return summaries.over_shared_widths(self.results)

    @cached_property
    def moved(self) -> list[Group]:
        """The circuits whose angles were trained."""
        return [group for group in self.overall if group.mean["angle_shift"]]

    @cached_property
    def chosen(self) -> list[Group]:
        """Each head's best cell on validation."""
        return summaries.best_of_each_head(self.cells)

    @cached_property
    def best_settings(self) -> list[Variant]:
        """Each head's, on validation."""
        return [group.variant for group in summaries.best_of_each_head(self.overall)]

    @cached_property
    def best_model(self) -> Group:
        return summaries.best_of(self.chosen)

    @cached_property
    def best_circuit(self) -> Group | None:
        circuits = [cell for cell in self.chosen if cell.variant.head in self.results.given.controls]
        return summaries.best_of(circuits) if circuits else None

    @cached_property
    def best_baseline(self) -> Group | None:
        baselines = [cell for cell in self.chosen if cell.variant.spec.is_baseline]
        return summaries.best_of(baselines) if baselines else None

    @cached_property
    def confusions(self) -> dict[str, np.ndarray]:
        """Of each head's best cell."""
        return {cell.variant.head: classes.mean_confusion(self.results, cell) for cell in self.chosen}

    @cached_property
    def majority(self) -> Row:
        return summaries.majority_baseline(self.results)

    @cached_property
    def fits(self) -> list[trends.Fit]:
        return trends.fits(self.results)

    @cached_property
    def extrapolations(self) -> list[trends.Extrapolation]:
        return trends.extrapolations(self.results)

    @cached_property
    def crossovers(self) -> list[trends.Crossover]:
        controls = [question for question in self.asked if question.role == questions.CONTROL]
        return trends.crossovers(self.results, controls, self.by_width)

    @cached_property
    def published(self) -> Published | None:
        name = self.results.settings.published
        return load_published(name) if name else None
