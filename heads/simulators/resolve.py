"""TRANSITION: import these from their homes."""

from qtlbench.heads.simulators.choice import OURS
from qtlbench.heads.simulators.devices import LIGHTNING, check_name

__all__ = ["LIGHTNING", "OURS", "check_name"]
