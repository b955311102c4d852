"""The time and memory of a trial, and how many seeds share one. Imports no torch."""

from typing import NamedTuple

from qtlbench.heads.catalogue import NO_SIMULATOR, HeadSpec
from qtlbench.heads.training.protocol import Problem, TrainingSettings

EXACT_KERNEL_ROWS = 4000  # with more training rows, `svm` approximates its kernel
SEEDED_BASELINES = ("mlp",)  # the others are fitted once for all seeds
_PROCESS_BYTES = 800 * 10**6  # Python, torch, numba, PennyLane and Ray
_USUAL_GROUP = 6
_GROUP_SIZES = (24, _USUAL_GROUP, 3, 2, 1)
_ALL_SEEDS = 2**31
_GROUP_SECONDS = 90  # longer trials are split, so that many workers stay busy to the end
_EVALUATED = 256  # samples in a call, at which a simulator's cost for one has settled


class Cost(NamedTuple):
    seconds: float
    memory: int  # bytes


def choose_simulator(spec: HeadSpec) -> str:
    return spec.circuit.simulator(spec.simulator) if spec.is_quantum and spec.circuit else NO_SIMULATOR


def landmarks(rows: int) -> int:
    """Of the approximate kernel. With very many rows they are fewer, to stay within about a gigabyte."""
    return min(max(2**26 // rows, 128), 1024, rows)


def seeds_per_trial(spec: HeadSpec, settings: TrainingSettings, problem: Problem) -> int:
    """Stacked seeds share torch's dispatch and fill a simulator's lanes, and gain nothing past that."""
    if spec.is_baseline and spec.head not in SEEDED_BASELINES and _all_rows(settings, problem):
        return _ALL_SEEDS
    room = _PROCESS_BYTES + 2 * _data_bytes(problem) + 2**29
    for seeds in _GROUP_SIZES:
        seconds, memory = estimate(spec, settings, problem, seeds)
        large = seeds > _USUAL_GROUP  # it leaves fewer trials to share out, so it has to pay
        fewer = _USUAL_GROUP if large else 1
        pays = seconds / seeds < 2 / 3 * estimate(spec, settings, problem, fewer).seconds / fewer
        if (pays or (seconds < _GROUP_SECONDS and not large)) and memory < room:
            return seeds
    return 1


def estimate(spec: HeadSpec, settings: TrainingSettings, problem: Problem, seeds: int) -> Cost:
    """One trial on one thread. Where validation stops the training, the number of epochs is a typical one."""
    fits, together = problem.folds, seeds
    if not _all_rows(settings, problem):
        fits, together = problem.folds * seeds, 1
        problem = problem._replace(train=settings.train_size or problem.train)
    if spec.is_baseline:
        seconds, memory = _baseline(spec.head, problem, together)
    else:
        seconds, memory = _head(spec, settings, problem, together)
    values = problem.train * problem.features
    seconds += 0.02 + values * (8e-9 + (0.1e-9 * problem.features if spec.components else 0))
    memory += _PROCESS_BYTES + _data_bytes(problem) + (24 * values if spec.components else 0)
    if not (spec.is_quantum and spec.circuit):
        return Cost(fits * seconds, memory)
    check_seconds, check_memory = spec.circuit.check_cost(choose_simulator(spec))
    return Cost(fits * seconds + seeds * check_seconds, memory + check_memory)


def _all_rows(settings: TrainingSettings, problem: Problem) -> bool:
    return settings.train_size is None or settings.train_size >= problem.train


def _data_bytes(problem: Problem) -> int:
    return 14 * (problem.train + problem.validation + problem.test) * problem.features


def _epochs(settings: TrainingSettings, batches: int) -> tuple[float, float]:
    """Of an average model, and of a stack's last one to stop."""
    if not settings.patience:
        return settings.epochs, settings.epochs
    patience, learning = settings.patience_for(batches), 130 / batches**0.5
    return min(patience + learning, settings.epochs), min(patience + 3 * learning, settings.epochs)


def _head(spec: HeadSpec, settings: TrainingSettings, problem: Problem, seeds: int) -> Cost:
    batch, models = min(settings.batch_size, problem.train), seeds * len(settings.candidates)
    batches = -(-problem.train // batch)
    epochs, longest = _epochs(settings, batches)
    evaluated = models * epochs * problem.validation + 2 * seeds * problem.test
    counts = spec.parameter_counts(problem.features, problem.classes)
    weights, units = models * (counts.classical + counts.biases), models * batch * counts.biases
    inner_layers = len(spec.input_layers(problem.features)) + len(spec.twin_layers(problem.features))

    dispatch = 25e-6 + 45e-6 * inner_layers
    a_weight = (0.55e-9 if weights > 2**20 else 0.3e-9) + 0.04e-9 * batch
    a_step = weights * a_weight + 3e-9 * units + models * batch * (20e-9 + 0.4e-9 * problem.features)
    if settings.optimizer == "fadam":  # torch operations on each tensor of each model
        a_step += models * (400e-6 + 4e-9 * counts.classical)
    an_example = 50e-9 + counts.classical * 0.03e-9
    memory = 4 * (8 * weights + 8 * units + 2 * models * batch * problem.features)

    if spec.is_quantum and (circuit := spec.circuit):
        simulator = choose_simulator(spec)
        dispatch += 70e-6
        a_step += circuit.seconds(simulator, models * batch)
        an_example += circuit.seconds(simulator, _EVALUATED) / _EVALUATED / 3
        memory += circuit.memory(simulator, models * batch)
    return Cost(0.03 + batches * (longest * dispatch + epochs * a_step) + evaluated * an_example, memory)


def _baseline(name: str, problem: Problem, seeds: int) -> Cost:
    rows, features = problem.train, problem.features
    scores = problem.classes if problem.classes > 2 else 1
    if name == "logistic":
        return Cost(0.1 + 2e-7 * rows * (features + 20) * scores**0.5, 8 * rows * features)
    if name == "trees":
        return Cost(scores**0.7 * (0.3 + features * (1e-3 + 0.8e-6 * rows)), 12 * rows * features)
    if name == "mlp":
        return Cost(seeds * (0.3 + rows * (1e-4 + 0.5e-6 * features)), 8 * rows * features)
    if rows <= EXACT_KERNEL_ROWS:
        return Cost(0.1 + rows**2 * (1e-7 * scores**0.7 + 2e-10 * features), 24 * rows**2)
    return Cost(3 + rows * landmarks(rows) * (3e-7 + 1e-10 * features), 16 * rows * landmarks(rows))
