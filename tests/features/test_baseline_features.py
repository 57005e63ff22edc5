import numpy as np
import pytest
from scipy.signal import lfilter, welch

from skdx.baselines import RSSDCYCBDFeatures, SpectrumFeatures
from skdx.errors import InputError
from skdx.machine import Bearing, Machine
from skdx.windows import as_frame

TIME = np.arange(4096)
MACHINE = Machine(
    "motor",
    bearings={"main": Bearing("motor", 8, 1, 4)},
    faults={"inner": "bearings.main.inner_race", "outer": "bearings.main.outer_race"},
)


def test_spectrum_features_of_a_tone():
    tone = 3 * np.sin(2 * np.pi * 32 / 256 * TIME) + 7
    row = (
        SpectrumFeatures().set_output(transform="pandas").fit_transform([[0 * tone, tone]]).iloc[0]
    )
    assert np.isfinite(row).all()
    assert row.filter(like="ch1_bin").idxmax() == "ch1_bin32"
    expected = [np.log(3 / np.sqrt(2)), 1.5, 0, np.sqrt(2)]
    np.testing.assert_allclose(row["ch1_log_rms":], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("n_fft", "n_times"), [(256, 3000), (256, 100), (15, 100), (16, 7), (2, 9)]
)
def test_spectrum_features_match_scipy_welch(n_fft, n_times):
    X = np.random.default_rng(0).normal(5, 1, size=(3, n_times))
    _, expected = welch(X, nperseg=min(n_fft, n_times), nfft=n_fft)
    actual = SpectrumFeatures(n_fft).fit_transform(X)[:, :-4]
    np.testing.assert_allclose(actual, np.log(expected), atol=1e-9)


def test_spectrum_features_refuse_another_sampling_rate():
    features = SpectrumFeatures().fit(as_frame([TIME], fs=12_000))
    with pytest.raises(InputError, match="fs=48000"):
        features.transform(as_frame([TIME], fs=48_000))


def test_rssd_cycbd_detects_bpfi_and_bpfo_under_a_mesh_tone():
    # At 1200 rpm BPFI is 100 Hz and BPFO is 60 Hz.
    rng = np.random.default_rng(0)
    X = [
        lfilter([1], [1, 0.5, 0.5], TIME % (6000 // hz) == 0)
        + 2 * np.sin(0.6 * TIME)
        + 0.1 * rng.normal(size=len(TIME))
        for hz in (100, 60)
    ]
    features = RSSDCYCBDFeatures(fs=6000, rpm=1200, machine=MACHINE).set_output(transform="pandas")
    table = features.fit_transform(X)
    difference = table["ch0_low_inner_1x"] - table["ch0_low_outer_1x"]
    assert difference[0] > 1 and difference[1] < -1
    np.testing.assert_allclose(features.transform(X[1:]), table[1:], atol=1e-6)


def test_rssd_cycbd_needs_the_machine():
    with pytest.raises(InputError, match=r"machine .* is required"):
        RSSDCYCBDFeatures(fs=6000, rpm=1200).fit([TIME])
