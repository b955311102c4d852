"""A drawing of each circuit, at a size that shows its pattern."""

from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from qtlbench.analysis.report.figures.style import WIDTH, Cast, Plot, shortened
from qtlbench.heads.circuits.sketch import Box, Sketch

INCHES = 0.3  # between two wires, which is the unit of a drawing
START, END = 0.8, 1.2  # the room for a wire's state and for its read-out
MOST_ROWS = 8
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def plots(cast: Cast) -> Iterator[Plot]:
    for head in cast.results.heads:
        spec = max((variant.spec for variant in cast.results.of(head)), key=lambda spec: spec.depth)
        # A frozen circuit has its circuit's gates.
        if spec.is_quantum and spec.derived != "frozen" and spec.circuit and (sketch := spec.circuit.sketch):
            rows = _rows(columns(sketch.gates))
            figure = _drawing(sketch, rows[:MOST_ROWS], cast.line(head)["color"])
            caption = cast.words.say("captions.circuit", head, sketch, len(rows) > MOST_ROWS)
            yield Plot(f"circuit-{head}", "heads", caption, figure)


def _span(gate: Box) -> range:
    wires = gate.wires + gate.controls
    return range(min(wires), max(wires) + 1)


def columns(gates: Sequence[Box]) -> list[list[Box]]:
    """The gates in order. A gate joins the last columns while they are of its kind and have room."""
    placed: list[list[Box]] = []
    for gate in gates:
        position = len(placed)
        for earlier in reversed(range(len(placed))):
            column = placed[earlier]
            if any(set(_span(gate)) & set(_span(other)) for other in column):
                break
            if column[0].name == gate.name:
                position = earlier
        if position == len(placed):
            placed.append([])
        placed[position].append(gate)
    return placed


def _text(gate: Box) -> list[str]:
    angles = [angle.translate(SUBSCRIPTS) if angle[:1] in "xθ" else angle for angle in gate.angles]
    angles = [f"{angles[0]}…{angles[-1]}"] if len(angles) > 2 else angles
    return [shortened(line, 14) for line in (gate.name, ",".join(angles)) if line]


def _is_cnot(gate: Box) -> bool:
    return gate.name == "X" and bool(gate.controls)


def _width(column: list[Box]) -> float:
    return max(0.55 if _is_cnot(gate) else 0.5 + 0.23 * max(map(len, _text(gate))) for gate in column)


def _rows(placed: list[list[Box]]) -> list[list[list[Box]]]:
    rows: list[list[list[Box]]] = [[]]
    for column in placed:
        if sum(map(_width, [*rows[-1], column])) > WIDTH / INCHES - START - END:
            rows.append([])
        rows[-1].append(column)
    return rows


class _Sheet:
    """Collects boxes, lines and dots, which matplotlib draws far faster together."""

    def __init__(self, axes: Axes, tint: tuple[float, ...]) -> None:
        self.axes, self.tint = axes, tint
        self.shapes: list[Rectangle | Circle] = []
        self.lines: list[list[tuple[float, float]]] = []

    def gate(self, gate: Box, x: float, top: float, width: float) -> None:
        middle, span = x + width / 2, _span(gate)
        beyond = 0.17 * _is_cnot(gate)
        ends = span[0] - beyond * (span[0] in gate.wires), span[-1] + beyond * (span[-1] in gate.wires)
        self.lines.append([(middle, top + end) for end in ends])
        self.shapes += [Circle((middle, top + wire), 0.09, color="black", lw=0) for wire in gate.controls]
        if _is_cnot(gate):
            self.shapes.append(Circle((middle, top + gate.wires[0]), 0.17, fc="none", ec="black", lw=0.6))
            return
        # One box over neighbouring wires; otherwise one on each, so that no other wire seems to take part.
        together = max(gate.wires) - min(gate.wires) < len(gate.wires)
        for first, many in [(min(gate.wires), len(gate.wires))] if together else [(w, 1) for w in gate.wires]:
            fill = self.tint if gate.is_trained else "white"
            corner = (x + 0.08, top + first - 0.44)
            self.shapes.append(Rectangle(corner, width - 0.16, many - 0.12, fc=fill, ec="black", lw=0.6))
            text = "\n".join(_text(gate))
            self.axes.text(
                middle, top + first + (many - 1) / 2, text, ha="center", va="center", linespacing=0.95
            )

    def finish(self) -> None:
        self.axes.add_collection(LineCollection(self.lines, colors="black", linewidths=0.6, zorder=1))
        self.axes.add_collection(PatchCollection(self.shapes, match_original=True, zorder=2))


def _drawing(sketch: Sketch, rows: list[list[list[Box]]], colour: str) -> Figure:
    pitch = sketch.qubits + 0.5
    figure = Figure((WIDTH, (len(rows) * pitch - 0.3) * INCHES))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH / INCHES), ylim=(len(rows) * pitch - 0.9, -0.6))
    axes.set_axis_off()
    sheet = _Sheet(axes, tuple(0.72 + 0.28 * part for part in to_rgb(colour)))
    whole = sum(len(column) for row in rows for column in row) == len(sketch.gates)
    for position, row in enumerate(rows):
        x, top = START, position * pitch
        for column in row:
            for gate in column:
                sheet.gate(gate, x, top, _width(column))
            x += _width(column)
        for wire, readout in enumerate(sketch.readouts):
            sheet.lines.append([(START - 0.1, top + wire), (x + 0.1, top + wire)])
            axes.text(START - 0.13, top + wire, "…" if position else "|0⟩", ha="right", va="center")
            axes.text(x + 0.15, top + wire, readout if whole and row is rows[-1] else "…", va="center")
    sheet.finish()
    return figure
