"""The 41 networks, a module to a family, at the compact configuration."""
