import numpy as np
import pytest
from scipy import ndimage, special

from gapfarm.models.numerics import moving_mean, normal_cdf, normal_quantile


@pytest.mark.parametrize("rows", [1, 2, 3, 8, 25, 64])
def test_the_moving_mean_is_scipys_even_where_it_is_longer_than_the_record(rows):
    values = np.random.default_rng(0).normal(1000, 5, 20)
    np.testing.assert_allclose(moving_mean(values, rows), ndimage.uniform_filter1d(values, rows))


def test_the_normal_distribution_is_scipys():
    scores = np.linspace(-7, 7, 29)
    chances = special.ndtr(scores)
    np.testing.assert_allclose(normal_cdf(scores), chances)
    np.testing.assert_allclose(normal_quantile(chances), special.ndtri(chances), atol=1e-12)
