# %% [markdown]
# # Noise and width
#
# A wider circuit has more gates, and each gate adds noise. What is left of its score? A list is an axis, so
# one call trains `ry` at every width under every level of depolarising noise.

# %%
import polars as pl
from sklearn.datasets import load_wine

from qtlbench import compare

X, y = load_wine(return_X_y=True)
result = compare(
    X,
    y,
    heads=["classical", "ry"],
    qubits=[2, 3, 4],
    depth=2,
    noise=[0, 0.02, 0.1],
    seeds=4,
    controls=["twin"],
    baselines=["logistic"],
    training={"learning_rate": 0.03, "weight_decay": 0.01, "epochs": 40},
)
result

# %% [markdown]
# `runs` is a polars frame with a row for each seed. Here is the mean test loss.

# %%
result.runs.filter(head="ry").pivot(
    "noise", index="qubits", values="test_loss", aggregate_function=pl.element().mean()
)

# %% [markdown]
# The report's figures are matplotlib's, by name.

# %%
print(*result.figures, sep="\n")
next(figure for name, figure in result.figures.items() if "noise" in name)
