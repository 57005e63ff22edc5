"""The time of each stage of one sift on the CPU, for a first mode and for a fourth."""

import time

import numba
import numpy as np
from real_windows import LENGTH, load_standardised_windows

from skdx.decomposition import _sifting, emd
from skdx.decomposition._extrema import collect_knots, mark_extrema
from skdx.decomposition._sifting import _X, _Y, _fit_envelopes, _subtract_mean

REPEAT_COUNT = 20
STAGES = ("mark extrema", "collect knots", "fit splines", "evaluate and subtract")


@numba.njit
def repeat_stage(stage, work, marks):
    h = work[0]
    mark_extrema(h, LENGTH, marks)
    upper, lower, _ = _fit_envelopes(work, marks, h, LENGTH)
    for _ in range(REPEAT_COUNT):
        if stage != 3:
            mark_extrema(h, LENGTH, marks)
        if stage == 1:
            collect_knots(h, LENGTH, marks, work[_X : _X + 2], work[_Y : _Y + 2])
        elif stage == 2:
            _fit_envelopes(work, marks, h, LENGTH)
        elif stage == 3:
            _subtract_mean(work, marks, upper, lower, h, work[1], LENGTH)


def time_stages(signal):
    """Microseconds for each stage: the fastest of several runs, less the stages that precede it."""
    work, marks, *_ = _sifting.create_workspace(LENGTH, 0, None)
    work[0, :LENGTH] = signal
    seconds = np.empty((15, len(STAGES)))
    for run, stage in np.ndindex(seconds.shape):
        start = time.perf_counter()
        repeat_stage(stage, work, marks)
        seconds[run, stage] = time.perf_counter() - start
    mark, collect, fit, subtract = seconds.min(axis=0) * 1e6
    single = fit / (REPEAT_COUNT + 1)  # every call first marks and fits once
    mark, collect, fit, subtract = (
        np.array([mark, collect, fit, subtract]) - single
    ) / REPEAT_COUNT
    return mark, collect - mark, fit - collect, subtract


if __name__ == "__main__":
    modes = emd(load_standardised_windows(32))
    for k in (0, 3):
        times = np.mean([time_stages(signal) for signal in modes[:, k]], axis=0)
        stages = ", ".join(f"{name} {t:.2f}" for name, t in zip(STAGES, times, strict=True))
        print(f"One sift of mode {k + 1}: {times.sum():.1f} µs ({stages})")
