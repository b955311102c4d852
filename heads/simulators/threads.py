"""Shares a call out among waiting threads. `concurrent.futures` would add a tenth to a short call."""

import os
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread

_idle: list[SimpleQueue] = []
os.register_at_fork(after_in_child=_idle.clear)  # the child has none of its parent's threads


def on_threads(share: Callable[[int], None], threads: int) -> None:
    """Calls `share` with each number below `threads`, the first of them on this thread."""
    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()
    for number in range(1, threads):
        _helper().put((share, number, outcomes))
    share(0)
    for _ in range(1, threads):
        if error := outcomes.get():
            raise error


def _helper() -> SimpleQueue:
    try:
        return _idle.pop()
    except IndexError:
        tasks: SimpleQueue = SimpleQueue()
        Thread(target=_serve, args=[tasks], daemon=True).start()
        return tasks


def _serve(tasks: SimpleQueue) -> None:
    while True:
        share, number, outcomes = tasks.get()
        outcome = None
        try:
            share(number)
        except BaseException as error:
            outcome = error
        del share  # or it would keep the call's arrays alive
        _idle.append(tasks)
        outcomes.put(outcome)
