"""What a sweep asks for: its keys and their defaults."""
