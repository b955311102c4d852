"""Stored runs: their columns, their files, and finding them."""
