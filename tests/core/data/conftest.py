import pytest

from gapfarm.data.read_options import ReadOptions
from gapfarm.data.reading import read_record


@pytest.fixture
def read(tmp_path):
    """Reads each text as one file of a station. A bar stands for a line end."""

    def read(*texts, **options):
        paths = [tmp_path / f"part{index}.csv" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text.replace("|", "\n"), encoding="utf-8")
        return read_record(paths, ReadOptions(**options))

    return read
