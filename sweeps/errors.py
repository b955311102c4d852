"""The errors of this package."""


class SweepError(ValueError):
    """A grid, a store or a cluster that cannot be used as asked."""


class SweepFailed(RuntimeError):
    """Work that was rightly asked for and did not get done."""
