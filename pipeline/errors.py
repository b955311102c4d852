"""The errors of this package."""


class StudyError(ValueError):
    """A study or an option that cannot be used as given."""
