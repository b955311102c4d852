"""Fill numba's cache once, so that the tests' processes do not each compile the same kernels."""

import numpy as np
import torch

from qtlbench import HeadClassifier
from qtlbench.heads import expectations

HeadClassifier("ry", qubits=2).fit(np.eye(20), np.arange(20) % 2)
for dtype in (torch.float32, torch.float64):
    for simulator in ("statevector", "mps"):
        weights = torch.ones(2, 3, dtype=dtype, requires_grad=True)
        expectations("ry", torch.ones(8, 3, dtype=dtype), weights, simulator=simulator).sum().backward()
