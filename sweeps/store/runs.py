"""The store of runs: results/FEATURES_KEY/RUN_KEY.parquet, one row a file. Cheap to import."""

import contextlib
import io
import json
import platform
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtlbench.atomic import write_atomically
from qtlbench.errors import SweepError
from qtlbench.heads.training.protocol import TrainedRun
from qtlbench.sweeps.axes import AXES
from qtlbench.sweeps.grid import Run
from qtlbench.sweeps.store.files import intact, read_rows, write_row

if TYPE_CHECKING:
    import numpy as np
    import polars as pl

_PACKAGES = ("qtlbench", "torch", "numba", "numpy", "scikit-learn", "pennylane", "pennylane-lightning")


@dataclass(frozen=True)
class Survey:
    """How far a list of runs has come."""

    stored: list[Run]
    missing: list[Run]  # the failed and the damaged among them
    failures: dict[Run, str]
    damaged: list[Path]


@dataclass(frozen=True)
class Store:
    """The runs on one set of features."""

    out: Path
    features_key: str
    subfolder: str = ""

    @property
    def folder(self) -> Path:
        return self.out / "results" / self.features_key / self.subfolder

    @property
    def evaluations(self) -> Store:
        """Of stored heads that were scored again, under noise or from shots."""
        return replace(self, subfolder="evaluations")

    def path(self, key: str) -> Path:
        return self.folder / f"{key}.parquet"

    def keys(self) -> set[str]:
        """Of every file, whatever its study or its state."""
        return {path.stem for path in self.folder.glob("*.parquet")}

    def sound(self, keys: Iterable[str]) -> set[str]:
        """Those of these keys that are stored and undamaged."""
        return {path.stem for path in intact([self.path(key) for key in keys])}

    def has(self, key: str) -> bool:
        return bool(self.sound([key]))

    def survey(self, runs: Sequence[Run]) -> Survey:
        present, failed = self.keys(), {path.stem: path for path in self.folder.glob("*.failed")}
        sound = self.sound(run.key for run in runs if run.key in present)
        missing = [run for run in runs if run.key not in sound]
        failures = {}
        for run in missing:
            with contextlib.suppress(KeyError, FileNotFoundError):  # a running sweep may have just cleared it
                failures[run] = failed[run.key].read_text(encoding="utf-8")
        damaged = [self.path(run.key) for run in missing if run.key in present]
        return Survey([run for run in runs if run.key in sound], missing, failures, damaged)

    def write(self, run: Run, trained: TrainedRun) -> None:
        parts = vars(trained) | trained.curves | trained.scores
        self.write_row(run, parts | {"versions": _versions()}, trained.test_probabilities, trained.weights)

    def write_row(
        self,
        run: Run,
        values: Mapping[str, Any],
        probabilities: np.ndarray | None,
        weights: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """`values` are by column. The file also says which run it is, for whoever opens it alone."""
        import numpy as np
        import polars as pl

        from qtlbench.sweeps.store.columns import COLUMNS

        archive = io.BytesIO()
        if weights is not None:
            np.savez(archive, allow_pickle=False, **weights)
        row = {column.name: values.get(column.name) for column in COLUMNS} | {
            "head": run.cell.spec.head,
            **run.cell.values,
            "seed": run.seed,
            "key": run.key,
            "recipe": run.cell.recipe,
            "test_probabilities": None if probabilities is None else pl.Series(probabilities.ravel()),
            "weights": archive.getvalue() or None,
        }
        schema = {
            "head": pl.String,
            **{name: AXES[name].kind for name in run.cell.values},
            **{column.name: column.kind for column in COLUMNS},
            "recipe": pl.String,
            "test_probabilities": pl.List(pl.Float32),
            "weights": pl.Binary,
        }
        write_row(self.path(run.key), row, schema)
        self.clear_failure(run)

    def record_failure(self, run: Run, cause: str) -> None:
        with contextlib.suppress(OSError):  # a full disk may be the very cause; the sweep still prints it
            self.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self.folder / f"{run.key}.failed", cause)

    def clear_failure(self, run: Run) -> None:
        (self.folder / f"{run.key}.failed").unlink(missing_ok=True)

    def read(self, keys: Sequence[str]) -> pl.DataFrame:
        """The columns of these stored runs, in their order. An older file's scores may be null."""
        import polars as pl

        from qtlbench.sweeps.store.columns import COLUMNS

        frame = read_rows([self.path(key) for key in keys], {column.name: column.kind for column in COLUMNS})
        return frame.with_columns(pl.col(c.name).fill_null(c.old) for c in COLUMNS if c.old is not None)

    def recipes(self, keys: Sequence[str]) -> list[dict[str, Any]]:
        """Each with its run's seed."""
        import polars as pl

        rows = read_rows([self.path(key) for key in keys], {"recipe": pl.String, "seed": pl.Int64}).rows()
        return [json.loads(recipe) | {"seed": seed} for recipe, seed in rows]

    def probabilities(self, key: str, classes: int) -> np.ndarray:
        """A stored run's on the test rows: (rows, classes)."""
        import polars as pl

        stored = read_rows([self.path(key)], {"test_probabilities": pl.List(pl.Float32)}).item()
        return stored.to_numpy().reshape(-1, classes)

    def weights(self, key: str) -> dict[str, np.ndarray] | None:
        """A stored run's weights, or None where they were too large to keep."""
        import numpy as np
        import polars as pl

        content = read_rows([self.path(key)], {"weights": pl.Binary}).item()
        try:
            return None if content is None else dict(np.load(io.BytesIO(content)))
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:  # in format 1 only
            raise SweepError(
                f"{self.path(key)} is damaged. Delete it, and `qtl sweep` trains that run again."
            ) from error


@cache
def _versions() -> str:
    from importlib.metadata import version

    cpu = platform.machine()
    with contextlib.suppress(OSError, IndexError):
        cpu = Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].splitlines()[0]
    packages = {name: version(name) for name in _PACKAGES}
    return json.dumps({"python": platform.python_version(), **packages, "cpu": cpu})
