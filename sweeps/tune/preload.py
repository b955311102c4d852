"""What each Ray worker imports as it starts, which is while the driver is still loading Tune."""

from qtlbench.sweeps.running.trial import prepare_worker

prepare_worker("qtlbench.sweeps.tune.actor")
