import pennylane as qml


def circuit(inputs, angles):
    wires = range(angles.shape[1])
    for layer in angles:
        for wire in wires:
            qml.RX(inputs[wire], wires=wire)
            qml.RY(layer[wire, 0], wires=wire)
            qml.RZ(layer[wire, 1], wires=wire)
        for wire in wires[:-1]:
            qml.CZ(wires=[wire, wire + 1])
