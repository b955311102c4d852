"""The error of this package."""


class ReportError(ValueError):
    """Runs from which no report can be made, or a folder that cannot take one."""
