"""A drawing of each circuit, from the description that the simulators run."""

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from qtlbench.analysis.report.figures.style import WIDTH, Plot, line_of
from qtlbench.analysis.statistics.findings import Findings
from qtlbench.analysis.statistics.results import Variant
from qtlbench.heads.circuits.ansatzes import Circuit, Cnot, Gate, describe
from qtlbench.wording import counted

QUBITS, LAYERS = 4, 2  # enough to show the pattern
INCHES = 0.34  # between two wires
BOX, CNOT = 1.15, 0.6  # the width of a column
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def drawings(findings: Findings) -> list[Plot]:
    deepest = (max(findings.study.of(head), key=lambda v: v.spec.depth) for head in findings.study.heads)
    return [_drawing(findings, v, v.spec.kind.circuit) for v in deepest if v.spec.kind.circuit]


def columns(circuit: Circuit) -> list[list[Gate]]:
    """The gates in order; a gate joins the last column if that is of its kind and has room."""
    placed: list[list[Gate]] = []
    for gate in circuit.gates:
        position = len(placed)
        for earlier in reversed(range(len(placed))):
            column = placed[earlier]
            if type(column[0]) is not type(gate) or any(_wires(gate) & _wires(other) for other in column):
                break
            position = earlier
        if position == len(placed):
            placed.append([])
        placed[position].append(gate)
    return placed


def _wires(gate: Gate) -> set[int]:
    return set(range(min(gate), max(gate) + 1)) if isinstance(gate, Cnot) else {gate.wire}


class _Sheet:
    """Collects boxes, lines and dots, which matplotlib draws far faster together."""

    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        self.shapes: list[Rectangle | Circle] = []
        self.lines: list[list[tuple[float, float]]] = []

    def box(self, x: float, wires: range, text: str, fill: object = "white", width: float = BOX) -> None:
        corner = (x + 0.1, wires[0] - 0.4)
        self.shapes.append(Rectangle(corner, width - 0.2, len(wires) - 0.2, fc=fill, ec="black", lw=0.6))
        self.axes.text(x + width / 2, (wires[0] + wires[-1]) / 2, text, ha="center", va="center", size=7)

    def cnot(self, x: float, gate: Cnot) -> None:
        x += CNOT / 2
        beyond = gate.target + (0.17 if gate.target > gate.control else -0.17)
        self.shapes.append(Circle((x, gate.control), 0.08, color="black", lw=0))
        self.shapes.append(Circle((x, gate.target), 0.17, fc="none", ec="black", lw=0.6))
        self.lines.append([(x, gate.control), (x, beyond)])

    def finish(self) -> None:
        self.axes.add_collection(LineCollection(self.lines, colors="black", linewidths=0.6, zorder=1))
        self.axes.add_collection(PatchCollection(self.shapes, match_original=True, zorder=2))


def _drawing(findings: Findings, variant: Variant, name: str) -> Plot:
    layers = min(variant.spec.depth, LAYERS)
    circuit = describe(name, QUBITS, layers)
    tint = tuple(0.7 + 0.3 * part for part in to_rgb(line_of(findings, variant)["color"]))
    figure = Figure()
    sheet = _Sheet(figure.add_axes((0, 0, 1, 1), aspect="equal", frameon=False, xticks=[], yticks=[]))
    x = _prepare(sheet, circuit)
    for column in columns(circuit):
        for gate in column:
            if isinstance(gate, Cnot):
                sheet.cnot(x, gate)
                continue
            weight = gate.angle - circuit.input_angles
            angle = (f"x{gate.angle}" if weight < 0 else f"θ{weight}").translate(SUBSCRIPTS)
            fill = "white" if weight < 0 else tint
            sheet.box(x, range(gate.wire, gate.wire + 1), f"R{gate.axis}\n{angle}", fill)
        x += CNOT if isinstance(column[0], Cnot) else BOX
    for wire in range(QUBITS):
        sheet.lines.append([(0, wire), (x + 0.2, wire)])
        sheet.axes.text(-0.1, wire, "|0⟩", ha="right", va="center")
        sheet.axes.text(x + 0.3, wire, "⟨Z⟩", va="center")
    sheet.finish()
    sheet.axes.text(-0.8, -0.85, variant.head, va="center", size=8.5)
    sheet.axes.set(xlim=(-0.9, x + 1.1), ylim=(QUBITS - 0.4, -1.2))
    figure.set_size_inches(min((x + 2) * INCHES, WIDTH), (QUBITS + 0.8) * INCHES)

    caption = f"`{variant.head}`: {variant.spec.kind.summary}. Drawn at {QUBITS} qubits"
    return Plot(
        f"circuit-{variant.head}", caption + (f" and {counted(layers, 'layer')}." if layers else "."), figure
    )


def _prepare(sheet: _Sheet, circuit: Circuit) -> float:
    """Draws the starting state, and returns where the gates begin."""
    if circuit.start == "amplitudes":
        sheet.box(0.1, range(QUBITS), "x / ‖x‖\nas\namplitudes", width=2.2)
        return 2.3
    if circuit.start == "plus":
        for wire in range(QUBITS):
            sheet.box(0.1, range(wire, wire + 1), "H", width=0.9)
        return 1.0
    return 0.1
