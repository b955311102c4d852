"""The features stage on a Ray cluster: one task for each missing shard."""

import time
from collections.abc import Mapping, Sequence

from qtlbench.console import progress_bar
from qtlbench.errors import SweepFailed
from qtlbench.featurize.extract import Extraction, write_shard
from qtlbench.sweeps.clusters.request import Needs
from qtlbench.sweeps.running.session import Session

# Generous, for BERT-base on long texts: a backbone's cost is not known before it has run.
_SECONDS_A_ROW = 1.0


def needs_of(extractions: Sequence[Extraction]) -> Needs:
    shards = [(extraction, shard) for extraction in extractions for shard in extraction.missing_shards()]
    seconds = [len(extraction.rows[shard]) * _SECONDS_A_ROW for extraction, shard in shards]
    return Needs(sorted(seconds, reverse=True), [extraction.backbone.memory() for extraction, _ in shards])


def resources_of(extraction: Extraction, nodes: Sequence[Mapping[str, float]]) -> dict[str, int]:
    """What a shard's task reserves. Ray shows a task only the GPU that it reserved, so each gets its own."""
    with_gpu = [node for node in nodes if node.get("GPU") and extraction.backbone.has_network]
    largest = max((node.get("memory", 0) for node in with_gpu or nodes), default=0)
    return {"num_gpus": int(bool(with_gpu)), "memory": int(min(extraction.backbone.memory(), largest))}


def write_shards(extractions: Sequence[Extraction], session: Session) -> dict[str, BaseException]:
    """Gives the first error of each set of features that had one, by its key."""
    distinct = {extraction.features.key: extraction for extraction in extractions}
    shards = [(key, shard) for key, extraction in distinct.items() for shard in extraction.missing_shards()]
    errors: dict[str, BaseException] = {}
    if not shards:
        return errors
    largest = max(extraction.backbone.memory() for extraction in distinct.values())
    with session.ray(len(shards), largest), progress_bar("Running the backbone") as update:
        import ray

        total, shared = len(shards), {key: ray.put(extraction) for key, extraction in distinct.items()}
        writer = ray.remote(write_shard)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        resources = {key: resources_of(extraction, nodes) for key, extraction in distinct.items()}
        running: dict[ray.ObjectRef, str] = {}
        while (shards or running) and time.time() < session.deadline:
            while shards and len(running) < (session.workers or total):
                key, shard = shards.pop(0)
                name = f"{distinct[key].features.folder.name} {shard}"
                running[writer.options(name=name, **resources[key]).remote(shared[key], shard)] = key
            for task in ray.wait(list(running), timeout=1)[0]:
                key = running.pop(task)
                try:
                    ray.get(task)
                except ray.exceptions.RayTaskError as error:
                    errors.setdefault(key, error.cause)
                except ray.exceptions.RayError:
                    errors.setdefault(key, SweepFailed("A shard's worker kept dying. Ask for more memory."))
            done = total - len(shards) - len(running)
            update(done / total, f"{done} of {total} shards")
    return errors
