"""Sending a stage to a batch scheduler. Loads neither torch nor Ray."""
