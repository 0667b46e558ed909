"""Habits of portals that could pass for something else. The readings are made up."""

import pytest

from tests.core.data.tables import values


@pytest.mark.parametrize("rain", ["PrecipitationIn", "rainin", "Total RainfallIn"])
def test_inches_glued_to_a_name_are_not_indoors(read, rain):
    record = read(
        f"date,{rain},Sea Level PressureIn,TempIn|2024-01-13,0.5,30,70|2024-01-14,0,29,71"
    )
    assert values(record, "rain") == [12.7, 0]
    assert values(record, "pressure") == [1015.92, 982.05]  # 33.8639 hPa to the inch
    assert "air_temp" not in record.columns
