"""The docstrings of the public names, from which the API page is made."""

import inspect
import re

import pytest

from qtlbench import FallbackWarning, HeadClassifier, QuantumLayer
from qtlbench.heads import build_head, expectations

CALLED = [QuantumLayer, QuantumLayer.from_qasm, QuantumLayer.from_qiskit, HeadClassifier]
CALLED += [build_head, expectations]


@pytest.mark.parametrize("public", [*CALLED, FallbackWarning])
def test_its_example_runs(public):
    [example] = re.findall(r"```python\n(.*?)```", inspect.getdoc(public), re.DOTALL)
    exec(example, {"__name__": "example"})


@pytest.mark.parametrize(
    "public", [*CALLED, HeadClassifier.fit, HeadClassifier.predict, HeadClassifier.predict_proba]
)
def test_it_lists_every_parameter_in_order(public):
    listed = re.findall(r"^- `(\w*[^\W_])`: ", inspect.getdoc(public), re.MULTILINE)
    assert listed == [name for name in inspect.signature(public).parameters if name != "self"]
