import tracemalloc

import numpy as np
import pytest

from skdx import dsp
from skdx.datasets import load_recordings
from skdx.errors import InputError

FS = 10000
T = np.arange(3 * FS) / FS
RUN_UP_RPM = 60 * (20 + 4 * T)
RUN_UP_ANGLE = 20 * T + 2 * T**2


def make_tone(order, angle, amplitude=1.0):
    return amplitude * np.cos(2 * np.pi * order * angle)


def test_order_spectrum_with_noisy_tachometer():
    noise = np.random.default_rng(0).normal(0, 0.05, len(T))
    rpm = dsp.tachometer_speed(make_tone(10, RUN_UP_ANGLE) + noise, FS, pulses_per_turn=10)
    np.testing.assert_allclose(rpm[1000:-1000], RUN_UP_RPM[1000:-1000], rtol=0.005)
    x = make_tone(23, RUN_UP_ANGLE, 2)
    orders, amplitude = dsp.order_spectrum(x, FS, rpm)
    assert orders[amplitude.argmax()] == pytest.approx(23)
    assert amplitude.max() == pytest.approx(2, rel=0.02)
    assert dsp.spectrum(x, FS)[1].max() < 0.3


def test_order_track_does_not_alias():
    x = make_tone(3, RUN_UP_ANGLE) + make_tone(59, RUN_UP_ANGLE)
    angle = dsp.order_track(x, FS, RUN_UP_RPM, samples_per_turn=32)
    assert angle.shape == (78, 32)
    np.testing.assert_allclose(
        angle[1:-1], np.tile(make_tone(3, np.arange(32) / 32), (76, 1)), atol=0.01
    )


def test_synchronous_average_removes_asynchronous_components():
    angle = 24.7 * T
    x = (
        make_tone(5, angle)
        + make_tone(7.31, angle, 3)
        + np.random.default_rng(0).normal(size=(2, len(T)))
    )
    average = dsp.synchronous_average(x, FS, 24.7 * 60, samples_per_turn=40)
    np.testing.assert_allclose(
        average, np.tile(make_tone(5, np.arange(40) / 40), (2, 1)), atol=0.17
    )


@pytest.mark.parametrize(
    ("rpm", "message"),
    [
        (1, "0.05 revolutions"),
        (np.ones(7), "one number"),
        (np.r_[0.01, RUN_UP_RPM[1:]], "standstill"),
    ],
)
def test_order_track_rejects_invalid_rpm(rpm, message):
    with pytest.raises(InputError, match=message):
        dsp.order_track(T, FS, rpm)


def test_gear_indicators_of_known_sidebands():
    angle = 25 * T
    assert dsp.gear_indicators(make_tone(20, angle), FS, 1500, 20)["fm0"] == pytest.approx(
        2, abs=0.01
    )
    x = (
        make_tone(20, angle)
        + make_tone(19, angle, 0.3)
        + make_tone(21, angle, 0.3)
        + make_tone(24, angle, 0.1)
    )
    result = dsp.gear_indicators(x, FS, 1500, teeth=20)
    assert result["sideband_ratio"] == pytest.approx(0.7, abs=0.01)
    assert result["sideband_level"] == pytest.approx(0.6 / x.std(), abs=0.01)
    assert result["fm4"] == pytest.approx(1.5, abs=0.01)
    residual = x - make_tone(20, angle)
    assert result["na4"] == pytest.approx(np.mean(residual**4) / residual.var() ** 2, abs=0.01)


def test_gear_indicators_increase_with_damaged_tooth():
    angle = 25 * T
    healthy = make_tone(20, angle) + np.random.default_rng(0).normal(0, 0.3, len(T))
    impact = 2 * np.exp(-(((angle % 1 - 0.4) / 0.01) ** 2))
    result = dsp.gear_indicators([healthy, healthy + impact], FS, 1500, teeth=20)
    assert result["fm4"][0] == pytest.approx(3, abs=0.6)
    assert result["fm4"][1] > 10 < result["na4"][1]
    assert all(damaged > baseline for baseline, damaged in result.values())
    with pytest.raises(InputError, match="above half of fs"):
        dsp.gear_indicators(healthy, FS, 1500, teeth=300)


@pytest.mark.parametrize("seed", range(6))
def test_refine_speed_converges_only_with_harmonics(seed):
    rng = np.random.default_rng(seed)
    true, noise = 1500 * rng.uniform(0.972, 1.028), rng.normal(size=len(T))
    lines = sum(
        make_tone(k, true / 60 * T + rng.random(), 0.2) for k in rng.permutation(60)[:25] + 1
    )
    assert dsp.refine_speed(noise + lines, FS, 1500) == pytest.approx(true, rel=3e-4)
    assert dsp.refine_speed(noise, FS, 1500) == 1500


def test_refine_speed_matches_gearbox_tachometer(data_dir):
    recordings = load_recordings(data_dir / "phm09_spur")
    errors = []
    for i, row in list(recordings.meta.iterrows())[::5]:
        x = recordings.read(i).data[:, :65536]
        result = dsp.refine_speed(x, row["fs"], 60 * row["speed_hz"], recordings.machine)
        if result != 60 * row["speed_hz"]:
            errors.append(result / row["rpm"] - 1)
    assert len(errors) >= 18
    assert np.abs(errors).max() < 0.003


def test_resample_to_constant_speed_keeps_length_and_sharpens_orders():
    resampled = dsp.resample_to_constant_speed(make_tone(23, RUN_UP_ANGLE), FS, RUN_UP_RPM)
    np.testing.assert_allclose(resampled[50:-50], make_tone(23, 26 * T)[50:-50], atol=0.01)


def test_order_track_blocks_are_seamless(monkeypatch):
    x = np.random.default_rng(0).normal(size=(2, len(T)))
    blockwise = dsp.order_track(x, FS, RUN_UP_RPM, samples_per_turn=100)
    monkeypatch.setattr("skdx.dsp._tracking.BLOCK_SAMPLES", 2**30)
    expected = dsp.order_track(x, FS, RUN_UP_RPM, samples_per_turn=100)
    np.testing.assert_allclose(blockwise, expected, atol=1e-9)


def test_order_track_memory_is_bounded():
    x = np.random.default_rng(0).normal(size=500_000)
    tracemalloc.start()
    tracked = dsp.order_track(x, FS, np.linspace(1500, 1600, len(x)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < tracked.nbytes + 40e6
