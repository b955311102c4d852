"""`compare`: a study from Python's arguments, and its result."""
