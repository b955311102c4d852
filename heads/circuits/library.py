"""The built-in circuits."""

from qtlbench.heads.circuits.source import CircuitSource

LIBRARY = {
    name: CircuitSource(
        name, (("weights", shape),), inputs, summary, is_builtin=True, pads=name == "amplitude"
    )
    for name, shape, inputs, summary in [
        ("encoding-only", (0, "qubits"), "qubits", "angle encoding, measured at once"),
        ("ry", ("depth", "qubits"), "qubits", "angle encoding, then CNOT and RY layers"),
        ("ry-rz", ("depth", "qubits", 2), "2 * qubits", "two angles a wire, then CNOT, RY and RZ layers"),
        ("amplitude", ("depth", "qubits"), "2 ** qubits", "amplitude encoding, then CNOT and RY layers"),
        ("strongly-entangling", ("depth", "qubits", 3), "qubits", "RX encoding, then Rot and CNOT rings"),
    ]
}
