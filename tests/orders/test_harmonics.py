import numpy as np
import pytest

from skdx.orders import HarmonicComb

FREQUENCIES = np.arange(1000.0)


def test_weighted_lines_list_harmonics_then_sidebands():
    comb = HarmonicComb(2, sideband_count=1, harmonic_decay=1, sideband_weight=0.5)
    centers, weights = comb.compute_weighted_lines([10, 11], spacing=1)
    assert centers.tolist() == [[10, 20, 9, 19, 11, 21], [11, 22, 10, 21, 12, 23]]
    assert weights.tolist() == [1, 0.5, 0.5, 0.25, 0.5, 0.25]
    assert comb.compute_weighted_lines([10])[0].tolist() == [[10, 20]]


@pytest.mark.parametrize(
    ("center", "max_half_width", "expected_bins"),
    [(20, np.inf, (19, 21)), (510, np.inf, (505, 515)), (510, 2.5, (508, 512))],
)
def test_mask_width_is_tolerance_within_limits(center, max_half_width, expected_bins):
    mask = HarmonicComb(tolerance=0.01).compute_mask(
        FREQUENCIES, np.array([[center]]), max_half_width
    )
    assert np.flatnonzero(mask).tolist() == list(range(expected_bins[0], expected_bins[1] + 1))


@pytest.mark.parametrize("seed", range(5))
def test_sum_power_equals_masked_sum_for_disjoint_lines(seed):
    rng = np.random.default_rng(seed)
    comb, power = HarmonicComb(), rng.exponential(size=(3, 1000))
    centers = comb.compute_harmonics(rng.uniform(20, 300, (3, 1)))
    np.testing.assert_allclose(
        comb.sum_power(FREQUENCIES, power, centers).sum(axis=1),
        power.sum(axis=1, where=comb.compute_mask(FREQUENCIES, centers)),
    )


def test_find_peak_covers_slip_and_is_zero_above_nyquist():
    spectrum = np.ones(1000)
    spectrum[[395, 420]] = 7, 9
    comb = HarmonicComb(harmonic_count=1)
    assert comb.find_peak(FREQUENCIES, spectrum, 400) == 7
    assert comb.find_peak(FREQUENCIES, spectrum, 2000) == 0
