import numpy as np
import pytest

from gapfarm.models import catalogue
from gapfarm.models.pypots import library  # noqa: F401 (imports PyPOTS without its side effects)
from tests.core.models.records import SETUP, record, small

pytestmark = pytest.mark.filterwarnings("ignore")  # PyPOTS's use of torch draws many

ONE_FOR_EACH_DATA_SET_CLASS = ["DLinear", "GPVAE", "BRITS", "GRUD", "MRNN", "CSAI"]


@pytest.mark.parametrize("name", ONE_FOR_EACH_DATA_SET_CLASS)
def test_loading_by_batch_takes_fewer_calls_and_changes_no_bit(name, monkeypatch):
    from pypots.data.dataset import BaseDataset

    fetch, calls = BaseDataset.__getitem__, []
    monkeypatch.setattr(BaseDataset, "__getitem__", lambda *args: calls.append(1) or fetch(*args))
    entry, inputs = catalogue.entry(name), record()

    def run(**params):
        calls.clear()
        model = entry.build({**small(entry), "epochs": 2, "batch_size": 4, **params}, SETUP)
        model.fit(inputs)
        return len(calls), model.impute(inputs).values

    (default_calls, default), (plain_calls, plain) = run(), run(batch_loader=False)
    assert default_calls < plain_calls
    assert np.array_equal(default, plain)
