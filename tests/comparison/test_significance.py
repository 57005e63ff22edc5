import numpy as np
import pytest
from scipy import stats

from skdx.comparison import corrected_t_test, welch_test


def test_welch_equals_scipy():
    first, second = [0.9698, 0.9637, 0.9535], [0.9084, 0.9003, 0.8993, 0.91]
    expected = stats.ttest_ind(first, second, equal_var=False).pvalue
    assert welch_test(first, second) == pytest.approx(expected)


def test_the_correction_widens_a_paired_test():
    first, second = np.array([3.0, 5, 4, 6, 7]), np.ones(5)
    assert corrected_t_test(first, second, 0) == pytest.approx(
        stats.ttest_rel(first, second).pvalue
    )
    t = 4 / np.sqrt((1 / 5 + 1 / 4) * 2.5)
    assert corrected_t_test(first, second, 1 / 4) == pytest.approx(2 * stats.t.sf(t, 4))


def test_without_spread_there_is_no_verdict():
    assert np.isnan(welch_test([1, 1, 1], [0.9, 0.9, 0.9]))
    assert np.isnan(welch_test([1], [0.8, 0.9]))
    assert np.isnan(corrected_t_test([1, 0.9], [0.9, 0.8], 0.25))
