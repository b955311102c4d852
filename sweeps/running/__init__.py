"""Carrying trials out, with or without Ray, and telling other processes how it goes."""
