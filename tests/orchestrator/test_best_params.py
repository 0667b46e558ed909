import pytest

from gapfarm.errors import InputError
from gapfarm_orchestrator.sweeps.sweep_file import read_best_params

CLEAN = (
    'model|station|scenario|repeat|params\nTiDE|Peña|blocks|2|"{""epochs"": 20, ""lr"": 0.01}"\n'
)


@pytest.mark.parametrize(
    ("title", "separator", "encoding"),
    [("", ",", "utf-8-sig"), ("Best so far\n\n", ";", "cp1252"), ("", "\t", "utf-16")],
)
def test_best_parameters_are_read_as_spreadsheets_save_them(tmp_path, title, separator, encoding):
    path = tmp_path / "best.csv"
    path.write_text(title + CLEAN.replace("|", separator), encoding=encoding)
    [row] = read_best_params(path)
    assert (row.station, row.repeat, row.params) == ("Peña", 2, {"epochs": 20, "lr": 0.01})
    path.write_text(CLEAN.replace("|", separator).replace("station", "site"), encoding=encoding)
    with pytest.raises(InputError, match='no column "station"'):
        read_best_params(path)
