"""What a model costs in time, memory and energy, and whether those metrics can be trusted."""
