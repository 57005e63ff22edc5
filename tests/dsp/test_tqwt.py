import numpy as np
import pytest

from skdx.dsp import itqwt, split_resonance, tqwt
from skdx.errors import InputError

TIME = np.arange(1024)


def make_burst(centre, width, frequency=0.1):
    return np.exp(-(((TIME - centre) / width) ** 2)) * np.cos(
        2 * np.pi * frequency * (TIME - centre)
    )


@pytest.mark.parametrize("seed", range(12))
def test_tqwt_preserves_energy_and_is_invertible(seed):
    rng = np.random.default_rng(seed)
    n_times, q, redundancy = 2 * rng.integers(40, 600), rng.uniform(1, 6), rng.uniform(1.1, 5)
    x = rng.normal(size=(2, n_times))
    subbands = tqwt(x, q, redundancy)
    np.testing.assert_allclose(sum((w**2).sum(axis=1) for w in subbands), (x**2).sum(axis=1))
    np.testing.assert_allclose(itqwt(subbands, n_times, q, redundancy), x, atol=1e-12)


@pytest.mark.parametrize("level", [2, 5, 12])
def test_tqwt_subband_centre_frequency(level):
    beta = 2 / (4 + 1)
    alpha = 1 - beta / 3
    centre = alpha**level * (2 - beta) / (4 * alpha)
    energies = [(w**2).sum() for w in tqwt(np.cos(2 * np.pi * centre * TIME), q=4)]
    assert np.argmax(energies) + 1 == level


def test_split_resonance_separates_oscillation_from_impacts():
    ringing = make_burst(250, 40) + make_burst(700, 50, 0.04)
    impacts = 2 * (make_burst(480, 5) + make_burst(900, 12, 0.04))
    high, low = split_resonance(ringing + impacts + 3)
    assert np.linalg.norm(high - ringing) < 0.25 * np.linalg.norm(ringing)
    assert np.linalg.norm(low - impacts) < 0.25 * np.linalg.norm(impacts)


def test_split_resonance_is_row_wise_and_scale_invariant():
    x = np.random.default_rng(0).normal(size=301)
    np.testing.assert_allclose(
        np.array(split_resonance([1e-6 * x, x[::-1]]))[:, 0] * 1e6, split_resonance(x), atol=1e-9
    )


@pytest.mark.parametrize(("n_times", "q"), [(101, 1), (16, 4), (128, 0.5)])
def test_tqwt_rejects_invalid_parameters(n_times, q):
    with pytest.raises(InputError):
        tqwt(np.ones(n_times), q)
