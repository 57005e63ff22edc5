"""Inputs on which other libraries hang, crash or mislead."""

import functools
import multiprocessing
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from skdx import InputError
from skdx.decomposition import _threads, ceemdan, eemd, emd, iceemdan, vmd

pytestmark = pytest.mark.timeout(120)

X = np.random.default_rng(0).normal(size=1024)
EXACT = {
    "emd": emd,
    "ceemdan": functools.partial(ceemdan, n_trials=10),
    "iceemdan": functools.partial(iceemdan, n_trials=10),
    "vmd": functools.partial(vmd, n_modes=10),
}
ALL = EXACT | {"eemd": functools.partial(eemd, n_trials=10)}
every_method = pytest.mark.parametrize("method", ALL.values(), ids=ALL)
exact_methods = pytest.mark.parametrize("method", EXACT.values(), ids=EXACT)


@every_method
def test_output_shape_is_fixed_and_independent_of_batch(method):
    batch = np.random.default_rng(1).normal(size=(3, 2, 127))
    modes = method(batch)
    assert modes.shape == (3, 2, 11, 127)
    np.testing.assert_array_equal(modes[2, 1], method(batch[2, 1]))
    assert method(np.empty((0, 50))).shape == (0, 11, 50)


def test_missing_modes_are_zero_and_the_residue_is_last():
    assert emd(X).any(axis=1).tolist() == [True] * 7 + [False] * 3 + [True]


@every_method
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_non_finite_sample_names_its_row(method, value, cause):
    batch = np.tile(X, (3, 1))
    batch[2, 7] = value
    with pytest.raises(InputError, match=f"{cause} at sample 7") as caught:
        method(batch)
    assert caught.value.row_index == 2


@every_method
@pytest.mark.parametrize("level", [0.0, 3.0, 0.1])
def test_constant_is_its_own_residue(method, level):
    modes = method(np.full(100, level))
    assert not modes[:-1].any()
    assert (modes[-1] == level).all()


@every_method
@pytest.mark.parametrize("scale", [1e-4, 1e-9, 1e-200, 1e200])
def test_modes_are_scale_equivariant(method, scale):
    np.testing.assert_allclose(method(X * scale) / scale, method(X), atol=1e-10)


@exact_methods
@pytest.mark.parametrize("scale", [1, 1e-9])
def test_modes_sum_to_input(method, scale):
    np.testing.assert_allclose(method(X * scale).sum(axis=0) / scale, X, atol=1e-12)


@every_method
@pytest.mark.parametrize(
    "x", [(X + 1e4).astype(np.float32), (X / np.abs(X).max() * 30000).astype(np.int16)]
)
def test_input_is_converted_to_float64(method, x):
    np.testing.assert_array_equal(method(x), method(x.astype(np.float64)))


@pytest.mark.parametrize("method", [emd, ALL["ceemdan"]])
def test_large_offset_is_assigned_to_residue(method):
    x = X + 1e12
    modes = method(x)
    np.testing.assert_allclose(modes[:-1], method(x - 1e12)[:-1], atol=1e-9)
    assert np.abs(modes[-1] - 1e12).max() < 1


@every_method
def test_the_residue_is_the_trend(method):
    modes = method(X + 10)
    assert modes[-1].mean() == pytest.approx(10, abs=0.2)
    assert modes.sum(axis=0).mean() == pytest.approx(10 + X.mean(), abs=0.02)


@every_method
def test_minimum_length(method):
    for n in (0, 1, 2):
        with pytest.raises(InputError, match="at least 3"):
            method(X[:n])
    for n in range(3, 20):
        assert np.isfinite(method(X[:n])).all()


@pytest.mark.parametrize("method", [ceemdan, iceemdan, eemd])
def test_random_state_determines_result(method):
    first, again, other = (method(X, n_trials=5, random_state=seed) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert np.abs(first - other).max() > 0.01


@every_method
@pytest.mark.parametrize("n_signals", [1, 2, 5])
def test_result_is_independent_of_n_jobs(method, n_signals):
    batch = np.random.default_rng(2).normal(size=(n_signals, 300))
    np.testing.assert_array_equal(method(batch, n_jobs=2), method(batch))


def test_concurrent_threaded_calls():
    batch = np.random.default_rng(3).normal(size=(24, 333))
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(functools.partial(ceemdan, n_trials=12, n_jobs=-1), batch))
    np.testing.assert_array_equal(together, ceemdan(batch, n_trials=12))


def test_runs_inside_a_process_pool():
    method = functools.partial(ceemdan, n_trials=8, n_jobs=2)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply(method, (X,)), method(X))


def test_leading_modes_are_independent_of_n_imfs():
    few, many = ceemdan(X, 3, n_trials=5), ceemdan(X, 10, n_trials=5)
    assert len(few) == 4
    np.testing.assert_array_equal(few[:3], many[:3])


def test_vmd_finds_weak_tones():
    t = np.arange(1000) / 1000
    x = 1e-4 * sum(np.cos(2 * np.pi * hz * t) / 4**k for k, hz in enumerate([2, 24, 288]))
    np.testing.assert_allclose(1000 * vmd(x, 3, return_frequencies=True)[1], [288, 24, 2], atol=0.1)


def test_vmd_memory_is_a_few_times_its_result():
    x = np.random.default_rng(0).normal(size=8192)
    vmd(x[:64], 5)
    tracemalloc.start()
    result = vmd(x, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * result.nbytes


@pytest.mark.parametrize(
    "setting",
    [
        {"n_imfs": 0},
        {"n_imfs": 2.5},
        {"n_trials": 0},
        {"noise": -1},
        {"noise": np.nan},
        {"random_state": "a"},
        {"n_jobs": 0},
        {"engine": "rust"},
        {"n_sifts": 0},
        {"n_sifts": 1000},
        {"device": "tpu"},
    ],
)
def test_invalid_parameter_is_named_in_error(setting):
    with pytest.raises(InputError, match=next(iter(setting))) as caught:
        ceemdan(X, **setting)
    assert caught.value.parameter == next(iter(setting))


def test_noise_size_limit():
    with pytest.raises(InputError, match="past the limit"):
        ceemdan(np.arange(2**16), n_trials=10_000)


@pytest.mark.parametrize("name", ["emd", "eemd", "ceemdan", "vmd"])
def test_interrupt_cancels_a_running_kernel(name, monkeypatch):
    # Each call would take minutes; the interrupt arrives once a worker has its task.
    ALL[name](X)
    workers_finished = threading.Semaphore(0)
    pool = ThreadPoolExecutor(1)
    main_thread_id, futures = threading.get_ident(), []

    class InterruptingPool:
        def submit(self, function):
            futures.append(pool.submit(function))
            futures[-1].add_done_callback(lambda _: workers_finished.release())
            threading.Timer(0.2, signal.pthread_kill, (main_thread_id, signal.SIGUSR1)).start()
            return futures[-1]

    monkeypatch.setattr(_threads, "_get_pool", lambda process_id: InterruptingPool())
    previous_handler = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            ALL[name](np.random.default_rng(0).normal(size=2**21))
    finally:
        signal.signal(signal.SIGUSR1, previous_handler)
    assert len(futures) == 1
    assert workers_finished.acquire(timeout=20)
