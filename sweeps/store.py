"""The store of runs: results/FEATURES_KEY/RUN_KEY.parquet, one row a file. Cheap to import."""

import contextlib
import io
import json
import os
import platform
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtlbench.atomic import write_atomically
from qtlbench.errors import SweepError
from qtlbench.heads.training.protocol import CURVES, TrainedRun
from qtlbench.sweeps.grid import Run

if TYPE_CHECKING:
    import numpy as np
    import polars as pl

FORMAT = 1
_PACKAGES = ("qtlbench", "torch", "numba", "numpy", "pennylane", "pennylane-lightning")
_SCORES = ("test_loss", "test_accuracy", "test_f1", "test_mcc", "reset_test_loss", "reset_test_accuracy")


def _columns() -> dict[str, Any]:
    """What `read_runs` gives. A file also holds `format`, `recipe` and `weights`."""
    import polars as pl

    return {
        "head": pl.String,
        "qubits": pl.Int64,
        "depth": pl.Int64,
        "init_scale": pl.Float64,
        "learning_rate": pl.Float64,
        "optimizer": pl.String,
        "seed": pl.Int64,
        "simulator": pl.String,
        "best_epoch": pl.Int64,
        "collapsed": pl.Boolean,
        **dict.fromkeys(("seconds", *_SCORES, "lightning_error", "angle_shift"), pl.Float64),
        **dict.fromkeys(CURVES, pl.List(pl.Float64)),
        "test_probabilities": pl.List(pl.Float32),
        "versions": pl.String,
        "key": pl.String,
    }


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

    @property
    def folder(self) -> Path:
        return self.out / "results" / self.features_key

    def path(self, key: str) -> Path:
        return self.folder / f"{key}.parquet"

    def has(self, key: str) -> bool:
        return _is_whole(self.path(key))

    def survey(self, runs: Iterable[Run]) -> Survey:
        folder = self.folder
        names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
        survey = Survey([], [], {}, [])
        for run in runs:
            if (name := f"{run.key}.parquet") in names:
                if _is_whole(folder / name):
                    survey.stored.append(run)
                    continue
                survey.damaged.append(folder / name)
            survey.missing.append(run)
            if (name := f"{run.key}.failed") in names:
                with contextlib.suppress(FileNotFoundError):  # a running sweep may have just cleared it
                    survey.failures[run] = (folder / name).read_text(encoding="utf-8")
        return survey

    def some_recipes(self, most: int = 20) -> list[dict[str, Any]]:
        """Of a few stored runs, whatever their study."""
        paths = list(islice(filter(_is_whole, self.folder.glob("*.parquet")), most))
        return [json.loads(recipe) for recipe in _read(paths, ["recipe"])["recipe"]] if paths else []

    def write(self, run: Run, trained: TrainedRun) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path(run.key), _encode(run, trained), durable=True)
        self.clear_failure(run)

    def record_failure(self, run: Run, cause: str) -> None:
        with contextlib.suppress(OSError):  # a full disk may be the very cause; the sweep still prints it
            self.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self.folder / f"{run.key}.failed", cause)

    def clear_failure(self, run: Run) -> None:
        (self.folder / f"{run.key}.failed").unlink(missing_ok=True)


def _is_whole(path: Path) -> bool:
    """Parquet ends with its magic number, which a file cut short lacks."""
    try:
        with path.open("rb", buffering=0) as file:
            return file.seek(0, os.SEEK_END) > 8 and os.pread(file.fileno(), 4, file.tell() - 4) == b"PAR1"
    except FileNotFoundError:
        return False


def _encode(run: Run, trained: TrainedRun) -> bytes:
    import numpy as np
    import polars as pl

    weights = io.BytesIO()
    if trained.weights is not None:
        np.savez(weights, allow_pickle=False, **trained.weights)
    row = {
        **vars(run.cell.spec),
        **run.cell.settings.model_dump(),
        **{field.name: getattr(trained, field.name) for field in fields(trained)},
        **trained.curves,
        "test_probabilities": pl.Series(trained.test_probabilities.ravel()),
        "versions": _versions(),
        "key": run.key,
        "format": FORMAT,
        "recipe": run.cell.recipe,
        "weights": weights.getvalue() or None,
    }
    schema = {**_columns(), "format": pl.Int64, "recipe": pl.String, "weights": pl.Binary}
    content = io.BytesIO()
    pl.DataFrame({name: [row[name]] for name in schema}, schema).write_parquet(content, statistics=False)
    return content.getvalue()


@cache
def _versions() -> str:
    from importlib.metadata import version

    cpu = platform.machine()
    with contextlib.suppress(OSError, IndexError):
        cpu = Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].splitlines()[0]
    packages = {name: version(name) for name in _PACKAGES}
    return json.dumps({"python": platform.python_version(), **packages, "cpu": cpu})


def read_runs(store: Store, runs: Sequence[Run]) -> "pl.DataFrame":
    """One row for each of these stored runs, in their order."""
    import polars as pl

    columns = _columns()
    if not runs:
        return pl.DataFrame(schema=columns)
    return _read([store.path(run.key) for run in runs], list(columns))


def read_weights(out: Path, key: str) -> "dict[str, np.ndarray] | None":
    """A stored run's weights, or None where they were too large to keep."""
    import numpy as np

    path = next((out / "results").glob(f"*/{key}.parquet"), None)
    if path is None:
        raise SweepError(f"No run {key} is stored under {out}.")
    content = _read([path], ["weights"]).item()
    return None if content is None else dict(np.load(io.BytesIO(content)))


def _read(paths: list[Path], columns: list[str]) -> "pl.DataFrame":
    import polars as pl

    try:
        frame = pl.scan_parquet(paths, glob=False).select("format", *columns).collect()
        if (frame["format"] <= FORMAT).all():
            return frame.drop("format")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        pass
    return pl.concat(_read_one(path, columns) for path in paths)  # slower, but it names the culprit


def _read_one(path: Path, columns: list[str]) -> "pl.DataFrame":
    import polars as pl

    try:
        file = pl.scan_parquet(path, glob=False)
        if (version := file.select("format").collect().item()) > FORMAT:
            raise SweepError(
                f"{path} has format {version}, and this qtlbench reads up to {FORMAT}. Upgrade it."
            )
        return file.select(columns).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise SweepError(f"{path} is damaged. Delete it, and `qtl sweep` trains that run again.") from error
