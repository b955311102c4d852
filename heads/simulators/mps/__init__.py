"""The `mps` simulator: an exact matrix-product state, for gates between neighbouring wires."""
