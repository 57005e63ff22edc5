import numpy as np
import pytest

from skdx.diagnosis._signal_quality import (
    compute_clipped_fraction,
    compute_constant_fraction,
    detect_sensor_fault,
)


@pytest.fixture
def signal():
    return np.random.default_rng(0).normal(size=(3, 4000))


@pytest.mark.parametrize(
    ("kind", "corrupt"),
    [
        ("dead", lambda x: 0 * x + 2.5),
        ("dead", lambda x: np.where(np.arange(len(x)) < 400, 0, x)),
        ("clipped", lambda x: x.clip(-1, 1)),
        ("clipped", lambda x: x.clip(None, 2)),
        ("corrupt", lambda x: x * 1e35),
    ],
)
def test_detect_sensor_fault_names_kind_and_channel(signal, kind, corrupt):
    signal[1] = corrupt(signal[1])
    assert detect_sensor_fault(signal)[:2] == (kind, 1)


@pytest.mark.parametrize("step", [1e-6, 0.1, 0.5])
def test_quantisation_is_not_a_sensor_fault(signal, step):
    assert detect_sensor_fault(np.round(signal / step)) is None


def test_limits_apply_per_channel(signal):
    signal[[0, 2], :400] = 0
    assert detect_sensor_fault(signal, max_constant_fraction=[0.2, 0.05, 0.05]).channel == 2


@pytest.mark.parametrize("length", [1000, 2**21 + 5])
def test_fractions_are_exact(length):
    x = np.random.default_rng(0).uniform(-1, 1, length)
    x[100:115], x[200:216], x[300:400] = 0.1, 0.2, 0.3
    x[500:520:2], x[-30:-20:2] = 2, -2
    assert compute_constant_fraction(x) == 116 / length
    assert compute_clipped_fraction(x) == 15 / length


@pytest.mark.parametrize("seed", range(5))
def test_clipping_is_detected_in_quantised_signals(seed):
    rng = np.random.default_rng(seed)
    tone = np.sin(rng.uniform(0.05, 1) * np.arange(20_000))
    for x in (rng.normal(size=20_000) * 8, 100 * tone + rng.normal(size=20_000), 100 * tone):
        counts = np.rint(x)
        assert detect_sensor_fault(counts) is None
        assert detect_sensor_fault(counts.clip(*np.quantile(counts, [0.2, 0.8]))) is not None
