from types import SimpleNamespace

from qtlbench.sweeps.machine import GIB
from qtlbench.sweeps.tune.feature_tasks import needs_of, resources_of

PLAIN, WITH_GPUS = {"CPU": 8, "memory": 64 * GIB}, {"CPU": 8, "GPU": 4, "memory": 16 * GIB}


def extraction(memory, has_network=True):
    backbone = SimpleNamespace(memory=lambda: memory, has_network=has_network)
    return SimpleNamespace(backbone=backbone, rows={"a": [0] * 5}, missing_shards=lambda: ["a"])


def test_a_job_asks_for_each_backbones_own_memory():
    assert needs_of([extraction(GIB), extraction(30 * GIB)]).memory == [GIB, 30 * GIB]


def test_a_task_reserves_a_gpu_of_its_own_where_there_are_any():
    assert resources_of(extraction(GIB), [PLAIN, WITH_GPUS]) == {"num_gpus": 1, "memory": GIB}
    assert resources_of(extraction(GIB), [PLAIN])["num_gpus"] == 0
    assert resources_of(extraction(GIB, has_network=False), [WITH_GPUS])["num_gpus"] == 0


def test_a_task_never_waits_for_memory_that_no_node_has():
    assert resources_of(extraction(30 * GIB), [PLAIN, WITH_GPUS])["memory"] == 16 * GIB
