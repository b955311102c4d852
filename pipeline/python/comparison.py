"""What `compare` gives back."""

import contextlib
import io
import tempfile
import weakref
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtlbench.analysis.report import Report
from qtlbench.analysis.settings import ReportInput
from qtlbench.errors import StudyError, unknown
from qtlbench.pipeline.study import Study
from qtlbench.pipeline.trained import Trained, best_trained
from qtlbench.sweeps.grid import Run

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure

    from qtlbench.heads.models import Head


class Comparison(Report):
    """A study's report, and its trained heads.

    It prints as the answer and a short table, and a notebook shows it as the report's first screen.
    """

    def __init__(self, study: Study, given: ReportInput, temporary: bool) -> None:
        """A `temporary` study's folder is about to be removed, so its runs are taken out of it."""
        self._study, self._archive = study, None
        if temporary:
            frames = [given.runs, *([] if given.evaluations is None else [given.evaluations])]
            probabilities = {key: given.probabilities(key) for frame in frames for key in frame["key"]}
            given = replace(given, probabilities=probabilities.__getitem__)
            # It has no name, so it goes with this process, however that ends.
            self._archive = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._archive.close)
            with zipfile.ZipFile(self._archive, "w") as archive:
                for path in study.out.glob("results/*/*.parquet"):
                    archive.write(path, path.relative_to(study.out))
        super().__init__(given, study.report)

    @cached_property
    def figures(self) -> dict[str, "Figure"]:
        """Matplotlib figures, by name."""
        figures = super().figures
        for figure in figures.values():  # a notebook draws only pyplot's figures by itself
            figure._repr_png_ = partial(_png, figure)  # type: ignore[attr-defined]
        return figures

    def head(
        self,
        head: str | None = None,
        qubits: int | None = None,
        seed: int | None = None,
        backbone: str | None = None,
    ) -> "Head":
        """A trained head as an `nn.Module`, with its `class_names`.

        What is not given is chosen on validation. It takes features: see `encode` for other examples.
        """
        return self._trained(head, qubits, seed, backbone).head

    def encode(self, X: Any, backbone: str | None = None) -> "np.ndarray":
        """The features that a trained head takes, for new examples of the kind that `compare` was given."""
        from qtlbench.featurize.unlabelled import encode_memory

        made = {features.backbone.name: features for features in self._study.features}
        if backbone is None and len(made) > 1:
            raise StudyError(f"Name the backbone: {' or '.join(made)}.")
        if backbone is not None and backbone not in made:
            raise StudyError(unknown("backbone", backbone, made))
        return encode_memory(made[backbone or next(iter(made))], X)

    def _trained(
        self, head: str | None, qubits: int | None, seed: int | None, backbone: str | None
    ) -> Trained:
        rows = self.runs
        for name, value in {"head": head, "qubits": qubits, "seed": seed}.items():
            if value is not None and value not in (stored := rows[name].unique().sort().to_list()):
                raise StudyError(f"No run has {name}={value!r}. Choose from: {', '.join(map(str, stored))}.")
            rows = rows if value is None else rows.filter(**{name: value})

        def matches(run: Run) -> bool:
            spec = run.cell.spec
            return head in (None, spec.head) and qubits in (None, spec.qubits) and seed in (None, run.seed)

        with self._with_its_runs() as study:
            return best_trained(study, matches, backbone)

    @contextlib.contextmanager
    def _with_its_runs(self) -> Iterator[Study]:
        if self._archive is None:
            yield self._study
            return
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(self._archive) as archive:
            archive.extractall(folder)
            yield replace(self._study, out=Path(folder))


def _png(figure: "Figure") -> bytes:
    figure.savefig(image := io.BytesIO(), format="png", dpi=130)
    return image.getvalue()
