"""The CUDA kernels against the CPU's, on a GPU. `test_cuda_simulated` covers machines without."""

import functools

import numpy as np
import pytest

from skdx import InputError
from skdx.decomposition import _noise, _settings, ceemdan, eemd, emd, iceemdan

requires_gpu = pytest.mark.skipif(not _settings.is_cuda_available(), reason="no CUDA device")
METHODS = {
    "emd": emd,
    "eemd": functools.partial(eemd, n_trials=6),
    "ceemdan": functools.partial(ceemdan, n_trials=6),
    "iceemdan": functools.partial(iceemdan, n_trials=6),
}
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def make_signals(n_times):
    rng = np.random.default_rng(n_times)
    t, noise = np.arange(n_times) / n_times, rng.normal(size=n_times)
    return np.array(
        [
            noise,
            np.sin(rng.uniform(0, n_times) * t**2) + t,
            0.1 * noise + 5 * (rng.random(n_times) < 0.03),
            np.round(1.5 * noise),
            np.round(0.7 * noise.cumsum()) + (t > 0.5),
            noise * (np.sin(9 * t) > 0.5) + np.sin(40 * t),
            (-1.0) ** np.arange(n_times) * (2 + np.sin(7 * t)),
            np.full(n_times, 3.0),
            t,
        ]
    )


@requires_gpu
@every_method
@pytest.mark.parametrize("n_sifts", [None, 4])
def test_cuda_modes_equal_cpu_modes(method, n_sifts):
    for n_times in [*range(3, 24), 127, 128, 129, 1000, 2047, 2048, 2049, 9001]:
        x = make_signals(n_times)
        expected = method(x, n_sifts=n_sifts, device="cpu")
        actual = method(x, n_sifts=n_sifts, device="cuda")
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-8, err_msg=f"{n_times=}")


@requires_gpu
@every_method
@pytest.mark.parametrize("n_times", [700, 3000])
def test_cuda_modes_are_independent_of_batch_and_call(method, n_times):
    x = np.random.default_rng(0).normal(size=(203, n_times))
    modes = method(x, device="cuda")
    np.testing.assert_array_equal(method(x, device="cuda"), modes)
    np.testing.assert_array_equal(method(x[77], device="cuda"), modes[77])
    assert method(x[:0], device="cuda").shape == (0, 11, n_times)


@requires_gpu
def test_cuda_with_uncached_noise_modes(monkeypatch):
    x = make_signals(500)
    expected = ceemdan(x, n_trials=5, device="cuda")
    monkeypatch.setattr(_noise, "_CACHE_BYTES", 0)
    np.testing.assert_array_equal(ceemdan(x, n_trials=5, device="cuda"), expected)


@requires_gpu
def test_cuda_decomposes_a_million_samples():
    x = np.random.default_rng(0).normal(size=1_000_000)
    actual, expected = (emd(x, n_sifts=5, device=device) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-8)


def test_missing_gpu_is_an_input_error(monkeypatch):
    monkeypatch.setattr(_settings, "is_cuda_available", lambda: False)
    with pytest.raises(InputError, match="needs an NVIDIA GPU"):
        emd(np.arange(10), device="cuda")
