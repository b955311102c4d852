"""What a circuit is: its description, the library, tracing, controls and export."""
