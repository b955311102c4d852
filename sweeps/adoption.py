"""Taking over the runs of users' circuits that 0.1.0 stored.

It named them by their file's text, which misses the modules that the file imports. So such a run counts only
if today's circuit, given the stored weights, reproduces the stored probabilities.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from qtlbench.console import say, waiting
from qtlbench.sweeps.grid import Run
from qtlbench.sweeps.sweep import Sweep
from qtlbench.wording import counted

_TOLERANCE = 1e-4  # of a probability: simulators differ in their rounding


def adopt_older_runs(sweep: Sweep) -> None:
    store = sweep.store
    own = [run for run in sweep.runs if run.cell.spec.custom and run.cell.settings.protocol == "thesis"]
    present = store.keys() if own else set()
    # A file of this name records that no older run is this one, so that each is looked for once.
    unsettled = {run: store.folder / f"{run.key}.new" for run in own if run.key not in present}
    if not present or not (unsettled := {run: mark for run, mark in unsettled.items() if not mark.exists()}):
        return
    adopted = refused = 0
    for run, alike in stored_with_another_circuit(sweep, list(unsettled)).items():
        if keys := [key for key, circuit in alike.items() if isinstance(circuit, list)]:  # as 0.1.0 named it
            with waiting("Checking the stored runs of your circuit"):
                found = any(_adopt(sweep, run, key) for key in keys)
            if not found:
                unsettled[run].touch()
            adopted, refused = adopted + found, refused + (not found)
    if adopted:
        say(f"{sweep.name}: adopted {counted(adopted, 'run')} of 0.1.0 that today's circuit reproduces.")
    if refused:
        say(f"{sweep.name}: today's circuit does not reproduce {counted(refused, 'run')} of 0.1.0.")


def stored_with_another_circuit(sweep: Sweep, runs: Sequence[Run]) -> dict[Run, dict[str, Any]]:
    """For each of these runs, the stored ones that differ only in their circuit, which it gives by key."""
    store = sweep.store
    others = sorted(store.sound(store.keys() - {run.key for run in sweep.runs})) if runs else []
    alike: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, recipe in zip(others, store.recipes(others), strict=True):
        alike[_but_for_the_circuit(recipe)][key] = recipe["circuit"]
    return {
        run: alike[_but_for_the_circuit(json.loads(run.cell.recipe) | {"seed": run.seed})] for run in runs
    }


def _but_for_the_circuit(recipe: dict[str, Any]) -> str:
    return json.dumps(recipe | {"circuit": None}, sort_keys=True)


def _adopt(sweep: Sweep, run: Run, key: str) -> bool:
    import numpy as np

    store = sweep.store
    if (weights := store.weights(key)) is None:
        return False
    try:
        head = sweep.head(run, weights)
    except RuntimeError:  # its weights have other names or shapes now
        return False
    stored = store.probabilities(key, len(sweep.features.classes))
    if not np.allclose(head.probabilities(sweep.features.read("test")[0]), stored, rtol=0, atol=_TOLERANCE):
        return False
    store.write_row(run, store.read([key]).row(0, named=True), stored, weights)
    return True
