# %% [markdown]
# # Speed up an existing `TorchLayer` model
#
# This is a hybrid classifier as people write it with PennyLane. We train it twice, once with
# `qml.qnn.TorchLayer` and once with `QuantumLayer`. Nothing else changes.

# %%
import time

import pennylane as qml
import torch
from sklearn.datasets import make_moons

from qtlbench import QuantumLayer

points, labels = map(torch.tensor, make_moons(128, noise=0.1, random_state=0))
QUBITS = 4
SHAPES = {"weights": (2, QUBITS, 3)}


@qml.qnode(qml.device("default.qubit", wires=QUBITS))
def circuit(inputs: torch.Tensor, weights: torch.Tensor) -> list:
    for layer in weights:
        qml.AngleEmbedding(inputs, wires=range(QUBITS))
        qml.StronglyEntanglingLayers(layer[None], wires=range(QUBITS))
    return [qml.expval(qml.Z(wire)) for wire in range(QUBITS)]


def model_with(layer: type) -> torch.nn.Module:
    torch.manual_seed(0)
    parts = torch.nn.Linear(2, QUBITS), layer(circuit, SHAPES), torch.nn.Linear(QUBITS, 2)
    return torch.nn.Sequential(*parts).double()


def train(model: torch.nn.Module) -> None:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    model(points).sum().backward()  # the first call traces the circuit, so we leave it out of the time
    started = time.perf_counter()
    for _ in range(10):
        for x, y in zip(points.split(32), labels.split(32), strict=True):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
    seconds = time.perf_counter() - started
    accuracy = (model(points).argmax(1) == labels).double().mean()
    print(f"{model[1]}: {seconds:.3f} s, training accuracy {accuracy:.2f}")


# %% [markdown]
# ## Change one line
#
# Both layers draw the same initial weights from the same seed.

# %%
before, after = model_with(qml.qnn.TorchLayer), model_with(QuantumLayer)
train(before)
train(after)
print("The circuit ran on:", after[1].simulator)

# %% [markdown]
# ## The result is the same model
#
# The values and the gradients are exact, so the two runs end at the same place.

# %%
torch.testing.assert_close(after(points), before(points), atol=1e-5, rtol=0)

# %% [markdown]
# Either loads the other's checkpoint, so you can go back at any time, for example to run on hardware.

# %%
before.load_state_dict(after.state_dict())
