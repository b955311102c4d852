"""What the benchmarks share. The peers' environment imports it too, so it needs no package."""

import os
import time
from collections.abc import Callable, Iterable, Sequence


def use_one_core() -> None:
    """Call it before any numerical library is imported. Child processes inherit it."""
    for pool in ("OMP", "MKL", "OPENBLAS", "NUMBA", "RAYON"):
        os.environ[f"{pool}_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def best_seconds(call: Callable[[], object], budget: float = 0.4) -> float:
    """The fastest of at least two calls, and of as many as fit in the budget. The caller warms it up."""
    times: list[float] = []
    end = time.perf_counter() + budget
    while (started := time.perf_counter()) < end or len(times) < 2:
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def print_table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, ready for docs/performance.md. Each row appears as soon as it is measured."""
    print(f"\n{title}\n\n| {' | '.join(map(str, header))} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
