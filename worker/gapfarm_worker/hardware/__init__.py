"""What the machine says of itself without root: its identity, state, GPU and power meter."""
