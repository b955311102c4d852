"""Training without Ray: the calling process trains, and a child process on each further core helps it."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from qtlbench.console import progress_bar
from qtlbench.sweeps.machine import Node
from qtlbench.sweeps.running.child import Child
from qtlbench.sweeps.running.dispatcher import REFRESH_SECONDS, Dispatcher
from qtlbench.sweeps.running.pending import Assignment
from qtlbench.sweeps.running.session import Session
from qtlbench.sweeps.running.trial import Outcome, carry_out, read_data


def train_here(assignments: Sequence[Assignment], session: Session, node: Node) -> dict[str, str]:
    """Gives each failure's cause by run key."""
    reserved = [replace(assignment, memory=assignment.trial.memory) for assignment in assignments]
    fitting = node.memory // min(assignment.memory for assignment in reserved)
    node = node._replace(cores=min(node.cores, fitting))
    with progress_bar("Training") as update, contextlib.ExitStack() as children:
        queue = _Queue(Dispatcher(reserved, session, [node], update))
        try:
            threading.Thread(target=queue.report, args=[node], daemon=True).start()
            for _ in range(node.cores - 1):
                child = children.enter_context(contextlib.closing(Child()))
                threading.Thread(target=queue.feed, args=[child], daemon=True).start()
            with _as_a_worker():
                queue.drain(carry_out)  # in the main thread, where an interrupt reaches it
        finally:
            queue.close()
    session.state.running = {}
    if queue.error:
        raise queue.error
    queue.dispatcher.check_disk()
    return queue.dispatcher.failures


class _Queue:
    """The dispatcher, shared by one thread for each core."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher
        self.changed = threading.Condition()
        self.closed = False
        self.error: Exception | None = None  # of another thread, for the main one to raise

    def drain(self, train: Callable[[Assignment], Outcome]) -> None:
        while assignment := self._take():
            outcome = train(assignment)
            with self.changed:
                if not self.closed:
                    self.dispatcher.settle(assignment, outcome)
                self.changed.notify_all()

    def feed(self, child: Child) -> None:
        try:
            if child.is_ready():
                self.drain(child.carry_out)
        except Exception as error:
            self.close(error)

    def report(self, node: Node) -> None:
        while not self.closed:
            time.sleep(REFRESH_SECONDS)
            with self.changed:
                if not self.closed:
                    self.dispatcher.refresh([node])

    def close(self, error: Exception | None = None) -> None:
        with self.changed:
            if not self.closed:
                self.closed, self.error = True, error
            self.changed.notify_all()

    def _take(self) -> Assignment | None:
        with self.changed:
            while not (self.closed or self.dispatcher.disk_error):
                assignment = self.dispatcher.hand_out()
                if assignment or not self.dispatcher.pending.running:
                    return assignment
                self.changed.wait()  # a running trial frees memory, or comes back for another try
        return None


@contextlib.contextmanager
def _as_a_worker() -> Iterator[None]:
    """One thread, as every worker has, so that the numbers are the same. The caller's settings return."""
    import torch
    from threadpoolctl import threadpool_limits

    import qtlbench.heads.training.train  # noqa: F401  # the limit reaches only libraries that are loaded

    threads = torch.get_num_threads()
    try:
        with threadpool_limits(1):
            torch.set_num_threads(1)
            yield
    finally:
        torch.set_num_threads(threads)
        read_data.cache_clear()
