"""How often real training under cross-validation gives a false verdict on AUROC or balanced accuracy.

The labels are independent of the features, so every head's true score is a half. Folds share their training
rows, which simulated scores cannot imitate.

python benchmarks/levels.py [--studies 100]
"""

import argparse
import contextlib
import io
from collections import Counter

import numpy as np
import polars as pl

from qtlbench import compare

METRICS = ["auroc", "balanced_accuracy"]
ROWS = 240


def verdicts(seed: int, rows_a_group: int) -> pl.DataFrame:
    """A group's rows lie close together, and share a label."""
    rng = np.random.default_rng([seed, rows_a_group])
    groups = np.arange(ROWS) // rows_a_group
    vectors = rng.normal(size=(ROWS, 6))[groups] + 0.3 * rng.normal(size=(ROWS, 6))
    labels = (rng.random(ROWS) < 0.4).astype(int)[groups]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        result = compare(
            vectors,
            labels,
            groups=groups,
            heads=["ry"],
            qubits=2,
            depth=1,
            baselines=["logistic"],
            data={"folds": 5},
            training={
                "epochs": 12,
                "patience": 0,
                "keep": "last",
                "learning_rate": 0.05,
                "weight_decay": 0.01,
            },
            report={"metrics": METRICS},
            workers=1,
        )
    return result.verdicts.filter(pl.col("qubits").is_null())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100)
    false: Counter[str] = Counter()
    for seed in range(parser.parse_args().studies):
        for design, rows_a_group in (("folds", 1), ("groups and folds", 4)):
            claims = verdicts(seed, rows_a_group).filter((pl.col("low") > 0) | (pl.col("high") < 0))
            false.update({f"{design}, {name}": f"test_{name}" in claims["metric"] for name in METRICS})
        print(
            f"Of {seed + 1} studies, with a false verdict:", {k: int(n) for k, n in false.items()}, flush=True
        )


if __name__ == "__main__":
    main()
