"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import re

_FORMS = {
    mark: re.compile(
        rf"[+-]?(?=\{mark}?\d)(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d*)"
        rf"(?:\{mark}\d*)?(?:e[+-]?\d+)? ?%?",
        re.IGNORECASE,
    )
    for mark, group in ((".", ","), (",", "."))
}
_LARGEST = 1e100


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number: "1,234" has two."""
    cell = cell.replace("−", "-")
    found = {}
    for mark, form in _FORMS.items():
        if form.fullmatch(cell):
            digits = re.sub(rf"[^\d{mark}eE+-]", "", cell).replace(",", ".")
            value = float(digits) / (100 if cell.endswith("%") else 1)
            if abs(value) < _LARGEST:
                found[mark] = value
    return found
