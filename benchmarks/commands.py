"""Every command and Python entry point as a user meets it: a new process on a terminal, with all cores."""

import contextlib
import os
import pty
import random
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from timing import print_table

SIZES = {"small": (400, 6), "usual": (4000, 6), "10x rows": (40_000, 6), "10x runs": (4000, 60)}  # and seeds
WORDS = "the a film plot actor scene was is not very quite rather long short good bad dull fine and but"
STUDY = """
data = {{ source = "texts.csv", text = "text", label = "label" }}
backbone = {{ model = "google/bert_uncased_L-2_H-128_A-2" }}
grid = {{ seeds = {seeds} }}
training = {{ protocol = "thesis", epochs = 10 }}
"""
TABLE_STUDY = """
data = {{ source = "table.csv", label = "label" }}
backbone = {{ model = "none" }}
grid = {{ heads = "ry", qubits = 4, seeds = {seeds} }}
"""
TABLE = "import polars as pl; X = pl.read_csv('table.csv'); y = X.drop_in_place('label')"
FILES = {
    "s.toml": STUDY,
    "table.toml": TABLE_STUDY,
    "build_head.py": """
import torch; from qtlbench.heads import build_head
build_head("ry", 128, 2, qubits=8)(torch.randn({rows}, 128)).sum().backward()
""",
    "expectations.py": """
import torch; from qtlbench.heads import expectations
weights = torch.randn({seeds}, 6, 8, requires_grad=True)
expectations("ry", torch.randn({seeds}, {rows}, 8), weights).sum().backward()
""",
    "layer.py": """
import pennylane as qml, torch; from qtlbench import QuantumLayer
@qml.qnode(qml.device("default.qubit", wires=8))
def circuit(inputs, weights):
    qml.AngleEmbedding(inputs, range(8))
    qml.StronglyEntanglingLayers(weights, range(8))
    return [qml.expval(qml.Z(wire)) for wire in range(8)]
QuantumLayer(circuit, dict(weights=(3, 8, 3)))(torch.randn({rows}, 8)).sum().backward()
""",
    "load_head.py": "from qtlbench.pipeline import load_head; load_head('s.toml', 'ry')",
    "compare_stored.py": "from qtlbench import compare; print(compare('s.toml', out='data'))",
    "compare_table.py": TABLE
    + "\nfrom qtlbench import compare; print(compare(X, y, heads='ry', qubits=4, seeds={seeds}))",
    "classifier.py": TABLE
    + "\nfrom qtlbench import HeadClassifier; HeadClassifier('ry', random_state=0).fit(X, y).predict(X)",
}
MAKE = 'make -s -C "$ROOT" VENV="$VENV" OUT="$PWD/data" ARGS='
COMMANDS = {
    "`qtl --help`": "qtl --help",
    "`qtl list`": "qtl list",
    "`qtl new`": "qtl new texts.csv",
    "`qtl features`": "qtl features s.toml",
    "`qtl features`, with nothing to do": "qtl features s.toml",
    "`qtl plan`": "qtl plan s.toml",
    "`qtl sweep --cluster eddie --dry-run`": "qtl sweep s.toml --cluster eddie --dry-run",
    "`qtl sweep`": "qtl sweep s.toml",
    "`qtl sweep`, with nothing to do": "qtl sweep s.toml",
    "`qtl sweep --cluster none`": "rm -r data/results && qtl sweep s.toml --cluster none",
    "`qtl status`": "qtl status s.toml",
    "`make status`": f'{MAKE} status STUDY="$PWD/s.toml"',
    "`qtl cancel`": "qtl cancel s.toml",
    "`qtl report`": "qtl report s.toml",
    "`qtl predict`, the test split": "qtl predict s.toml --head ry --to test.csv",
    "`qtl predict`, all texts anew": "qtl predict s.toml texts.csv --head ry --to all.csv",
    "`qtl evaluate --shots 1024`": "qtl evaluate s.toml --head ry --qubits 4 --shots 1024",
    "`qtl export`": "qtl export s.toml --head ry --to circuit.qasm",
    "the table: `qtl run --cluster none`": "qtl run table.toml --cluster none --out table",
    "the table: `make features sweep report`": f'{MAKE} features sweep report STUDY="$PWD/table.toml"',
    "the table: `compare`": "python compare_table.py",
    "the table: `HeadClassifier`, fit and predict": "python classifier.py",
    "`QuantumLayer`, both passes": "python layer.py",
    "`build_head`, then both passes": "python build_head.py",
    "`expectations`, both passes": "python expectations.py",
    "`compare`, with nothing to train": "python compare_stored.py",
    "`load_head`": "python load_head.py",
    "for scale: `import torch`": "python -c 'import torch'",
}


class Timing(NamedTuple):
    seconds: float
    silence: float  # the longest time without a sign of life


def write_study(folder: Path, rows: int, seeds: int) -> None:
    chance, words = random.Random(0), WORDS.split()
    texts = [chance.choices(words, k=chance.randint(10, 60)) for _ in range(rows)]
    lines = [f"{' '.join(text)},{text.count('good') > text.count('bad')}\n" for text in texts]
    (folder / "texts.csv").write_text("".join(["text,label\n", *lines]))
    table = np.random.default_rng(0).normal(size=(rows, 21))  # the last column is the labels' noise
    table[:, -1] = table[:, 0] * table[:, 1] + table[:, 2] + table[:, -1] > 0
    header = ",".join([*(f"x{column}" for column in range(20)), "label"])
    np.savetxt(folder / "table.csv", table, "%.4g", ",", header=header, comments="")
    for name, text in FILES.items():
        (folder / name).write_text(text.format(rows=rows, seeds=seeds))


def on_a_terminal(command: str, folder: Path) -> Timing:
    screen, terminal = pty.openpty()
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TERM": "xterm",
        "ROOT": str(Path(__file__).resolve().parents[1]),
        "VENV": sys.prefix,
    }
    moments, shown = [time.perf_counter()], b""
    with subprocess.Popen(
        command, shell=True, cwd=folder, env=environment, stdout=terminal, stderr=terminal
    ) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while output := os.read(screen, 2**16):
                moments.append(time.perf_counter())
                shown += output
    os.close(screen)
    if process.returncode:
        raise SystemExit(f"{command} failed: {shown[-2000:].decode(errors='replace')}")
    moments.append(time.perf_counter())
    return Timing(moments[-1] - moments[0], max(b - a for a, b in pairwise(moments)))


def time_commands(rows: int, seeds: int) -> list[Timing]:
    with TemporaryDirectory() as name:
        write_study(Path(name), rows, seeds)
        return [on_a_terminal(command, Path(name)) for command in COMMANDS.values()]


def main() -> None:
    columns = [time_commands(*size) for size in SIZES.values()]
    rows = (
        [title, *(f"{timing.seconds:.1f}" for timing in timings), f"{max(t.silence for t in timings):.1f}"]
        for title, *timings in zip(COMMANDS, *columns, strict=True)
    )
    print_table("Commands, in seconds of wall time", ["command", *SIZES, "longest silence"], rows)
