"""Clock jitter is accepted; lost samples are not."""

import numpy as np
import pytest

from skdx.errors import InputError

N = 1000
GRID = np.arange(N) / 200
CLOCKS = {
    "accumulating": lambda rng: np.cumsum(rng.uniform(0.6, 1.4, N)) / 200,
    "gaussian": lambda rng: GRID + rng.normal(0, 0.0007, N),
    "latency": lambda rng: np.maximum.accumulate(GRID + rng.exponential(0.004, N)),
    "system_tick": lambda rng: np.ceil(GRID / 0.015625 + rng.random()) * 0.015625,
    "packets": lambda rng: np.repeat(GRID[7::8] + rng.uniform(0, 0.01, N // 8), 8),
}


def format_recording(times):
    values = np.random.default_rng(0).normal(size=len(times))
    return "time (s),x\n" + "".join(
        f"{t:.6f},{x:.4f}\n" for t, x in zip(times, values, strict=True)
    )


@pytest.mark.parametrize("clock", CLOCKS)
def test_jitter_gives_mean_rate(read, clock):
    for seed in range(10):
        signal = read(format_recording(CLOCKS[clock](np.random.default_rng(seed))))
        assert (signal.data.shape, signal.fs) == ((1, N), pytest.approx(200, rel=0.025))


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("fs", [None, 200])
def test_long_gap_in_jittered_clock_raises(read, clock, fs):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        times = CLOCKS[clock](rng)
        times[8 * rng.integers(10, 110) :] += rng.choice([0.3, 60])
        with pytest.raises(InputError, match="has a gap"):
            read(format_recording(times), fs=fs)


def test_short_gap_in_jittered_clock_requires_fs(read):
    text = format_recording(np.delete(CLOCKS["gaussian"](np.random.default_rng(0)), [500, 501]))
    with pytest.raises(InputError, match="gap at line 502") as error:
        read(text)
    assert error.value.parameter == "fs"
    assert read(text, fs=200).data.shape == (1, N - 2)


@pytest.mark.parametrize("jitter", [0, 0.0005])
def test_separate_acquisitions_raise(read, jitter):
    times = GRID + np.arange(N) // 100 * 60 + np.random.default_rng(0).uniform(0, jitter, N)
    with pytest.raises(InputError, match="has a gap"):
        read(format_recording(times), fs=200)


def test_sampling_rate_change_raises(read):
    steps = np.random.default_rng(0).uniform(0.8, 1.2, N) * np.repeat([0.005, 0.008], N // 2)
    with pytest.raises(InputError, match="changes its sampling rate"):
        read(format_recording(np.cumsum(steps)))


def test_time_column_none_ignores_gap(read):
    signal = read(format_recording(np.delete(GRID, range(100, 300))), fs=200, time_column="none")
    assert (signal.channels, signal.data.shape) == (["x"], (1, 800))
