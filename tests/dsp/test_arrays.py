import numpy as np
import pytest
from scipy import signal

from skdx import dsp
from skdx.errors import InputError


@pytest.mark.parametrize("n_times", [5, 64, 101])
def test_compute_envelope_matches_scipy_hilbert(n_times):
    x = np.random.default_rng(0).normal(3, 1, (2, n_times))
    expected = np.abs(signal.hilbert(x - x.mean(axis=-1, keepdims=True)))
    np.testing.assert_allclose(dsp.compute_envelope(x), expected, atol=1e-12)


def test_compute_power_spectrum_sums_to_variance():
    x = 3 * np.sin(2 * np.pi * 50 * np.arange(1000) / 1000)
    assert dsp.compute_power_spectrum(x).sum() == pytest.approx(4.5)


def test_compute_frame_starts_cover_signal():
    for n_times, length in np.sort(np.random.default_rng(0).integers(1, 999, (50, 2)))[:, ::-1]:
        starts = dsp.compute_frame_starts(n_times, length)
        assert (starts[0], starts[-1] + length) == (0, n_times)
        assert np.diff(starts).max(initial=0) <= length


@pytest.mark.parametrize("value", [0, -1.0, np.nan, np.inf, "3", [1, 2]])
def test_check_positive_or_none_names_parameter(value):
    with pytest.raises(InputError) as error:
        dsp.check_positive_or_none(rpm=None, fs=value)
    assert error.value.parameter == "fs"
