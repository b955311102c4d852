"""Does a quantum circuit help? The public names, and what every stage shares."""
