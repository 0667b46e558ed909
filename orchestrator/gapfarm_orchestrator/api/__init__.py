"""Every use case, once. Nothing here prints, exits or takes signals."""
