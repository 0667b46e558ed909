"""An archive of each released format must go on loading, and running."""

from pathlib import Path

import pandas as pd
import pytest

import gapfarm as library
from gapfarm_orchestrator.sweeps.archive import FORMAT
from tests.commands import gapfarm

HERE = Path(__file__).parent


def test_the_format_of_this_release_has_its_sample():
    assert (HERE / f"archive-{FORMAT}" / "coast.zip").is_file()


@pytest.mark.parametrize("sample", sorted(HERE.glob("archive-*")), ids=lambda path: path.name)
def test_a_stored_archive_keeps_its_results_and_runs_again_to_the_same_errors(
    warm_worker, sample, tmp_path
):
    gapfarm("import", sample / "coast.zip")
    expected = pd.read_csv(sample / "results.csv")
    found = library.results("coast")
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False)
    assert gapfarm("rank", "coast", "--json").json["recommended"] == "Lerp"
    gapfarm("fill", "--sweep", "coast", "-o", tmp_path / "filled")
    assert len(pd.read_csv(tmp_path / "filled" / "hill-filled.csv")) == 240

    assert "coast-again: 8 new jobs\n" in gapfarm("run", sample / "coast.zip").out
    again = library.results("coast-again")
    assert set(again.job_id).isdisjoint(found.job_id)
    assert again.mae.tolist() == pytest.approx(expected.mae.tolist())
    assert "on 4 shared cases" in gapfarm("compare", "coast", "coast-again").out
