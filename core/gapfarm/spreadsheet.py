"""Keeps text from being run as a formula when a CSV file is opened in a spreadsheet."""

from typing import Any


def as_text(cell: Any) -> Any:
    """Numbers pass unchanged; text that starts like a formula gets a leading apostrophe."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{cell}"
    return cell
