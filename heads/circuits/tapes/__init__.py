"""A head's original function, and what is made from its PennyLane tapes: controls, noise, cones, sketches."""
