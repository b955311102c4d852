"""Vectorised numba kernels, and the plans that turn a circuit into their tables. No torch here."""
