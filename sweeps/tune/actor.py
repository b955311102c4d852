"""The Ray Tune actor that carries out trials."""

import os
import sys
from typing import Any

from ray import get_runtime_context, tune

from qtlbench.sweeps.running.pending import OWN_ACTOR_SECONDS, Assignment
from qtlbench.sweeps.running.trial import carry_out, prepare_worker
from qtlbench.sweeps.tune.ray_internals import set_title
from qtlbench.sweeps.tune.ray_setup import REAL_HOME


class Trainer(tune.Trainable):
    """One actor trains many trials in turn, so that torch and the features are loaded once."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": 1, "memory": config["assignment"].memory}])

    def __repr__(self) -> str:
        """The dashboard reads this once, when the actor starts."""
        assignment = getattr(self, "config", {}).get("assignment")
        if assignment and assignment.trial.seconds >= OWN_ACTOR_SECONDS:
            return assignment.trial.cell.label
        return "short trials"  # the process's title names the current one

    def setup(self, config: dict[str, Any]) -> None:
        if home := os.environ.get(REAL_HOME):  # a user's circuit or device may keep files there
            os.environ["HOME"] = home
        prepare_worker()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        assignment: Assignment = self.config["assignment"]
        label = assignment.trial.label
        set_title(label)
        # The dashboard opens on standard error.
        outcome = carry_out(assignment, lambda line: print(f"{label}: {line}", file=sys.stderr, flush=True))
        return {"done": True, "outcome": outcome, "node": get_runtime_context().get_node_id()}
