"""The errors of this package."""

import errno


class SweepError(ValueError):
    """A grid, a store or a cluster that cannot be used as asked."""


class SweepFailed(RuntimeError):
    """Work that was rightly asked for and did not get done."""


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
