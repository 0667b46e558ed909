"""What a model costs in time, memory and energy, and whether those figures can be trusted."""
