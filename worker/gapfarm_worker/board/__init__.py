"""What the board says of itself, without root."""
