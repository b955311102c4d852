"""The features stage on a Ray cluster: one task for each missing shard."""

import time
from collections.abc import Sequence

from qtlbench.console import progress_bar
from qtlbench.errors import SweepFailed
from qtlbench.featurize.extract import Extraction, write_shard
from qtlbench.sweeps.clusters.request import Needs
from qtlbench.sweeps.machine import GIB
from qtlbench.sweeps.session import Session

# Generous, for BERT-base on long texts: a backbone's cost is not known before it has run.
_SECONDS_A_ROW = 1.0
_BYTES_A_SHARD = 5 * GIB // 2


def needs_of(extractions: Sequence[Extraction]) -> Needs:
    rows = [len(e.rows[shard]) for e in extractions for shard in e.missing_shards()] or [1]
    return Needs(
        sorted((count * _SECONDS_A_ROW for count in rows), reverse=True), [_BYTES_A_SHARD] * len(rows)
    )


def write_shards(extractions: Sequence[Extraction], session: Session) -> dict[str, BaseException]:
    """Gives the first error of each set of features that had one, by its key."""
    distinct = {extraction.features.key: extraction for extraction in extractions}
    shards = [(key, shard) for key, extraction in distinct.items() for shard in extraction.missing_shards()]
    errors: dict[str, BaseException] = {}
    if not shards:
        return errors
    with session.ray(len(shards)), progress_bar("Running the backbone") as update:
        import ray

        total, shared = len(shards), {key: ray.put(extraction) for key, extraction in distinct.items()}
        writer = ray.remote(write_shard)
        running: dict[ray.ObjectRef, str] = {}
        while (shards or running) and time.time() < session.deadline:
            while shards and len(running) < (session.workers or total):
                key, shard = shards.pop(0)
                name = f"{distinct[key].features.folder.name} {shard}"
                running[writer.options(name=name).remote(shared[key], shard)] = key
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
