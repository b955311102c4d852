"""Running trials on Ray Tune. Import it only once Ray's environment is set."""

import contextlib
import io
import math
import shutil
import signal
import time
from collections.abc import Sequence
from typing import Any

import ray
from pyarrow.fs import LocalFileSystem
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.search import Searcher

from qtlbench.console import progress_bar, say
from qtlbench.sweeps.machine import Node
from qtlbench.sweeps.plan import check_memory
from qtlbench.sweeps.running.dispatcher import REFRESH_SECONDS, Dispatcher
from qtlbench.sweeps.running.pending import Assignment, reserve_memory
from qtlbench.sweeps.running.session import Session
from qtlbench.sweeps.running.trial import WORKER_DIED
from qtlbench.sweeps.tune.actor import Trainer
from qtlbench.sweeps.tune.ray_internals import use_started_workers

_GRACE_SECONDS = 10  # past the deadline, for the trials to save their state


class _Overdue(Exception):
    pass


def live_nodes() -> list[Node]:
    resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [Node(int(r["CPU"]), int(r.get("memory", 0))) for r in resources if r.get("CPU", 0) >= 1]


class _Feed(Searcher):
    """Tune asks a searcher for its next trial; ours asks the dispatcher."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(metric="done", mode="max")
        self.dispatcher = dispatcher
        self.handed_out: dict[str, Assignment] = {}

    def suggest(self, trial_id: str) -> Any:
        if assignment := self.dispatcher.hand_out():
            self.handed_out[trial_id] = assignment
            return {"assignment": assignment}
        return None if self.dispatcher.pending.running else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_Reporter` hears of it."""

    def save(self, checkpoint_path: str) -> None:
        """The store is a sweep's only state."""


class _Reporter(tune.Callback):
    """Tells the dispatcher what came back, and which nodes there are."""

    def __init__(self, feed: _Feed) -> None:
        self.dispatcher, self.handed_out = feed.dispatcher, feed.handed_out
        self.nodes_used: set[str] = set()
        self.refreshed = -math.inf
        self.on_suspension = signal.getsignal(signal.SIGUSR1)

    def setup(self, *args: Any, **info: Any) -> None:
        """Tune has just made SIGUSR1 end the sweep, but from Grid Engine it only announces a suspension."""
        if signal.getsignal(signal.SIGUSR1) != self.on_suspension:
            signal.signal(signal.SIGUSR1, self.on_suspension)

    def on_trial_complete(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any
    ) -> None:
        outcome = trial.last_result["outcome"]
        if outcome.seconds:
            self.nodes_used.add(trial.last_result["node"])
        self.dispatcher.settle(self.handed_out.pop(trial.trial_id), outcome)

    def on_trial_error(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self.dispatcher.settle(self.handed_out.pop(trial.trial_id), WORKER_DIED)

    def on_step_end(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        self.dispatcher.check_disk()
        if time.time() > self.dispatcher.deadline + _GRACE_SECONDS:
            raise _Overdue
        if time.monotonic() - self.refreshed > REFRESH_SECONDS:
            self.refreshed = time.monotonic()
            self.dispatcher.refresh(live_nodes())


def run_trials(assignments: Sequence[Assignment], session: Session) -> dict[str, str]:
    """Train until all is done or the deadline comes. Gives each failure's cause by run key."""
    launch = session.launch
    use_started_workers()
    if nodes := live_nodes():
        check_memory([a.trial for a in assignments], max(node.memory for node in nodes), "the largest node")
    reserved = reserve_memory(assignments, nodes or [Node(1, max(a.trial.memory for a in assignments))])
    with (
        progress_bar("Training") as update,
        contextlib.redirect_stdout(io.StringIO()),  # Tune prints even at verbose=0
        contextlib.suppress(_Overdue),
    ):
        dispatcher = Dispatcher(reserved, session, nodes, update)
        feed = _Feed(dispatcher)
        reporter = _Reporter(feed)
        tune.run(
            Trainer,
            name="tune",
            search_alg=feed,
            callbacks=[reporter],
            num_samples=-1,
            reuse_actors=True,
            raise_on_failed_trial=False,
            trial_name_creator=lambda trial: trial.config["assignment"].trial.label,
            trial_dirname_creator=lambda trial: trial.trial_id,
            storage_path=str(launch.folder),
            storage_filesystem=LocalFileSystem(),
            verbose=0,
        )
    shutil.rmtree(launch.folder / "tune", ignore_errors=True)
    session.state.running = {}
    if len(reporter.nodes_used) > 1:
        say(f"Runs were trained on {len(reporter.nodes_used)} Ray nodes.")
    return dispatcher.failures
