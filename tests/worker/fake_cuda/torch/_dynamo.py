"""The fork server imports this."""
