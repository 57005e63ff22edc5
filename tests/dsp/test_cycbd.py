import numpy as np
import pytest
from scipy.signal import correlate, lfilter

from skdx.dsp import cycbd
from skdx.errors import InputError

FS = 8000


def make_impacts(period):
    return (np.arange(8000) % period == 0).astype(float)


def apply_resonance(x, hz):
    return lfilter([1], [1, -2 * 0.93 * np.cos(2 * np.pi * hz / FS), 0.93**2], x)


def compute_correlation(x, y):
    return np.abs(correlate(x, y)).max() / np.linalg.norm(x) / np.linalg.norm(y)


def test_cycbd_inverts_known_resonance():
    noise = np.random.default_rng(0).normal(size=8000)
    x = apply_resonance(make_impacts(80) + 0.02 * noise, 1500)
    result = cycbd(x, FS, FS / 80, n_harmonics=20)
    assert compute_correlation(x, make_impacts(80)) < 0.6
    assert compute_correlation(result.source, make_impacts(80)) > 0.9
    np.testing.assert_allclose(np.convolve(x - x.mean(), result.taps, "valid"), result.source)


def test_cycbd_recovers_weak_impacts_beside_strong_ones():
    weak, strong = (
        apply_resonance(make_impacts(80), 2800),
        5 * apply_resonance(make_impacts(137), 900),
    )
    x = weak + strong + 0.05 * np.random.default_rng(0).normal(size=8000)
    source = cycbd(x, FS, FS / 80).source
    assert compute_correlation(x, weak) < 0.3
    assert compute_correlation(source, weak) > 0.6 > 0.2 > compute_correlation(source, strong)
    assert cycbd(x, FS, FS / 80).strengths[0] > 4 * cycbd(x, FS, FS / 103).strengths[0]


def test_cycbd_criterion_is_monotonic():
    x = apply_resonance(make_impacts(80), 2800) + np.random.default_rng(1).normal(size=8000)
    criteria = [
        (cycbd(x, FS, 100, max_iterations=n, tolerance=-1).strengths ** 2).sum() for n in range(5)
    ]
    assert (np.diff(criteria) > 0).all()


def test_cycbd_of_constant_signal_is_zero():
    assert not cycbd(np.full(500, 0.1), FS, 100).strengths.any()


@pytest.mark.parametrize(("n_times", "cyclic_hz"), [(50, 100), (500, 5000)])
def test_cycbd_rejects_invalid_input(n_times, cyclic_hz):
    with pytest.raises(InputError):
        cycbd(np.ones(n_times), FS, cyclic_hz)
