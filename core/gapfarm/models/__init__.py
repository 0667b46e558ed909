"""The models: their interface, their catalogue and their adapters."""
