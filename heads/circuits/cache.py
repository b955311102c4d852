"""What tracing finds, kept on disk by content. Imports no torch.

So `plan`, `status`, `report` and a submission load neither torch nor PennyLane. Where something is missing
and torch is not loaded, one other process traces it all.
"""

import hashlib
import json
import pickle
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from platformdirs import user_cache_path

from qtlbench.atomic import write_atomically
from qtlbench.errors import HeadError
from qtlbench.heads.circuits import description, sketch
from qtlbench.heads.circuits.description import Circuit
from qtlbench.heads.circuits.source import Layer

if TYPE_CHECKING:
    from qtlbench.heads.circuits.sized import SizedCircuit


class Facts(NamedTuple):
    description: Circuit | None
    untraceable: str  # why it has no description
    inputs: int
    outputs: int
    weight_shapes: Mapping[str, tuple[int, ...]]
    width: int  # the qubits that it is written for
    wires: int  # with those that mid-circuit measurements add
    gates: int
    entangles: bool
    is_noisy: bool
    sketch: sketch.Sketch | None
    files: Mapping[str, str] = {}  # the digest of each other file that it may depend on
    initialisation: str = ""  # the digest of a seeded draw by a layer's init_method, if it has one


_RECORDS = {
    name: kind
    for name, kind in (vars(description) | vars(sketch) | {"Facts": Facts}).items()
    if hasattr(kind, "_fields")
}
_known: dict[SizedCircuit, Facts] = {}


def facts_of(circuit: SizedCircuit) -> Facts:
    if circuit not in _known:
        trace_all([circuit])
    return _known[circuit]


def trace_all(circuits: Iterable[SizedCircuit]) -> None:
    """Makes sure that the facts of these are at hand. Raises HeadError for a mistake in one."""
    missing = []
    for circuit in dict.fromkeys(circuits):
        if (facts := _known.get(circuit) or _read(circuit)) and unchanged(facts.files):
            _known[circuit] = facts
        else:
            circuit.refuse_hopeless()
            missing.append(circuit)
    if missing:
        found = _survey(missing) if "torch" in sys.modules else _survey_elsewhere(missing)
        _known.update(zip(missing, found, strict=True))


def digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def unchanged(files: Mapping[str, str]) -> bool:
    return all(digest(Path(path)) == known for path, known in files.items())


def _survey(circuits: Sequence[SizedCircuit]) -> list[Facts]:
    from qtlbench.heads.circuits.tapes.survey import survey

    found = []
    for circuit in circuits:
        found.append(survey(circuit))
        if path := _path(circuit):
            with suppress(OSError):  # a home that is full or read-only only makes the next time slower
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                write_atomically(path, to_json(found[-1]))
    return found


def _survey_elsewhere(circuits: Sequence[SizedCircuit]) -> list[Facts]:
    with TemporaryDirectory() as folder:
        answer = Path(folder, "facts.json")
        program = f"import {__name__} as cache; cache.main()"
        command = [sys.executable, "-P", "-c", program, str(answer)]
        done = subprocess.run(command, input=pickle.dumps(circuits), capture_output=True)
        if not answer.exists():
            last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise HeadError(f"Tracing the circuits ended with status {done.returncode}. {last}")
        found = from_json(answer.read_text("utf-8"))
    if isinstance(found, str):
        raise HeadError(found)
    return found


def main() -> None:
    import torch  # noqa: F401  # so that nothing is sent on to yet another process

    try:
        answer: object = _survey(pickle.load(sys.stdin.buffer))
    except HeadError as error:
        answer = str(error)
    Path(sys.argv[1]).write_text(to_json(answer), "utf-8")


def _read(circuit: SizedCircuit) -> Facts | None:
    with suppress(OSError, ValueError, TypeError, KeyError):  # absent or damaged
        facts = from_json(path.read_text("utf-8")) if (path := _path(circuit)) else None
        return facts if isinstance(facts, Facts) else None
    return None


def _path(circuit: SizedCircuit) -> Path | None:
    """A layer has none: its pickle names the modules that it uses, and does not hold them."""
    source = circuit.source
    if isinstance(source.origin, Layer):
        return None
    sizes = circuit.qubits, circuit.depth, circuit.separable, circuit.noise, circuit.given_inputs
    content = repr((_tracer(), source.name if source.is_builtin else source, sizes))
    return (
        user_cache_path("qtlbench") / "circuits" / f"{hashlib.sha256(content.encode()).hexdigest()[:32]}.json"
    )


@cache
def _tracer() -> list[str]:
    """All that decides a trace, apart from the user's code."""
    return [version("pennylane"), *map(digest, sorted(Path(__file__).parent.rglob("*.py")))]


def to_json(value: object) -> str:
    return json.dumps(_plain(value), separators=(",", ":"))


def _plain(value: Any) -> Any:
    """A record becomes {its type's name: its fields}."""
    if isinstance(value, int | float | str | None):
        return value
    if isinstance(value, Circuit):
        return {"Circuit": _plain([getattr(value, name) for name in Circuit.__dataclass_fields__])}
    if isinstance(value, range):
        return {"range": [value.start, value.stop]}
    if isinstance(value, Mapping):
        return {"dict": [_plain(list(value.items()))]}
    parts = list(map(_plain, value))
    return {type(value).__name__: parts} if hasattr(value, "_fields") else parts


def from_json(text: str) -> Any:
    kinds = _RECORDS | {"Circuit": Circuit, "range": range, "dict": dict}

    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    def record(tagged: dict) -> Any:
        [(name, fields)] = tagged.items()
        return kinds[name](*frozen(fields))

    return json.loads(text, object_hook=record)
