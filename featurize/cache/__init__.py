"""Stored features: shards and their manifest."""
