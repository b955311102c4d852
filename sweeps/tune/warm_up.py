"""Starting the workers while the driver is still loading Tune."""

import ray

from qtlbench.sweeps.trial import prepare_worker

# Tune gives its actors these variables, and Ray makes an actor of an idle worker only if it has the same.
AS_TUNE = {"env_vars": {"PL_DISABLE_FORK": "1"}}


def _load() -> None:
    prepare_worker()


def warm_up(workers: int) -> None:
    load = ray.remote(runtime_env=AS_TUNE)(_load)
    for _ in range(workers):
        load.remote()
