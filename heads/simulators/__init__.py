"""What runs a circuit: one interface, the choice among simulators, and each one's plan and kernel."""
