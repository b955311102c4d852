# %% [markdown]
# # Does my circuit help on my table?
#
# Any frame will do: numbers, categories and missing cells. This one describes 569 tumours.

# %%
import pennylane as qml
import torch
from sklearn.datasets import load_breast_cancer

from qtlbench import QuantumLayer, compare

tumours = load_breast_cancer(as_frame=True)
X, y = tumours.data, tumours.target_names[tumours.target]

# %% [markdown]
# The circuit is ordinary PennyLane, in a function of the number of qubits.


# %%
def make_layer(qubits):
    @qml.qnode(qml.device("default.qubit", wires=qubits))
    def circuit(inputs, weights):
        for layer in weights:
            qml.AngleEmbedding(inputs, range(qubits), rotation="Y")
            qml.BasicEntanglerLayers(layer[None], range(qubits))
        return [qml.expval(qml.Z(wire)) for wire in range(qubits)]

    return QuantumLayer(circuit, {"weights": (2, qubits)})


# %% [markdown]
# `compare` trains it beside its controls and the classical baselines, each tuned on validation.

# %%
result = compare(X, y, heads="classical", circuits={"mine": make_layer}, qubits=4)
result

# %%
result.verdicts.select("head", "control", "metric", "difference", "verdict")

# %% [markdown]
# The trained head is a torch module, and `save` writes the whole report.

# %%
head = result.head("mine")
with torch.no_grad():
    predicted = head(torch.from_numpy(result.encode(X[:5]))).argmax(dim=1)
print([head.class_names[number] for number in predicted])
result.save("report")
