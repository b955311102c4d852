"""A child process that carries out trials for its parent, and ends with it.

It is a new interpreter: multiprocessing would run the user's script again, and a fork can hang in the
thread pools of polars and OpenMP.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from multiprocessing.connection import Connection, Pipe

import cloudpickle

from qtlbench.sweeps.machine import ONE_THREAD
from qtlbench.sweeps.running.pending import Assignment
from qtlbench.sweeps.running.trial import WORKER_DIED, Outcome, carry_out, prepare_worker


class Child:
    def __init__(self) -> None:
        self._closed, self._starting = False, threading.Lock()
        self._start()

    def is_ready(self) -> bool:
        """Waits until it has loaded its libraries."""
        with contextlib.suppress(EOFError, OSError):
            return self._connection.recv()
        return False

    def carry_out(self, assignment: Assignment) -> Outcome:
        try:
            self._connection.send_bytes(cloudpickle.dumps(assignment))  # it may hold a notebook's circuit
            return self._connection.recv()
        except EOFError, OSError:
            with self._starting:
                if not self._closed:
                    self._end()
                    self._start()
            self.is_ready()
            return WORKER_DIED

    def close(self) -> None:
        with self._starting:
            self._closed = True
            self._end()

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=os.environ | ONE_THREAD,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
        self._connection.send(sys.path)

    def _end(self) -> None:
        self._process.kill()
        self._process.communicate()


def _serve(connection: Connection) -> None:
    def end_with_the_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # nothing is ever written, so this returns when the parent has gone
        os._exit(1)

    threading.Thread(target=end_with_the_parent, daemon=True).start()
    path = connection.recv()
    prepare_worker()
    sys.path += [folder for folder in path if folder not in sys.path]  # for the modules of a user's circuit
    connection.send(True)
    while True:
        connection.send(carry_out(pickle.loads(connection.recv_bytes())))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
