"""The white noise of the ensemble methods, and its modes."""

import threading
from collections.abc import Callable, Iterator
from numbers import Integral, Real

import cachetools
import numpy as np

from skdx.decomposition._compile import kernel
from skdx.decomposition._settings import SiftSettings, check_count
from skdx.decomposition._sifting import (
    INPUT,
    NO_MODE,
    Workspace,
    create_workspace,
    extract_mode,
    is_remainder_negligible,
)
from skdx.decomposition._threads import run_in_threads
from skdx.errors import InputError

MAX_TRIALS = 10_000
#: Trials times samples: 2 GiB of noise.
MAX_NOISE_SAMPLES = 2**28
#: Trials are summed in fixed sets of this many, so that threads cannot change the rounding.
TRIALS_PER_CHUNK = 4
_CACHE_BYTES = 2**29

RandomState = int | np.random.RandomState | None


def check_ensemble(n_trials: int, noise: float, random_state: RandomState) -> int:
    """Check an ensemble's settings and return its seed."""
    check_count("n_trials", n_trials, MAX_TRIALS)
    if not isinstance(noise, Real) or not 0 <= noise < np.inf:
        raise InputError(
            f"noise={noise!r}; it must be a fraction of the standard deviation, such as 0.2.",
            parameter="noise",
        )
    if random_state is None:
        random_state = np.random.RandomState()
    if isinstance(random_state, np.random.RandomState):
        return random_state.randint(2**31 - 1)
    if not isinstance(random_state, Integral) or not 0 <= random_state < 2**32:
        raise InputError(
            f"random_state={random_state!r}; pass a seed below 2**32, a RandomState or None.",
            parameter="random_state",
        )
    return int(random_state)


def draw_white_noise(seed: int, n_trials: int, n_times: int) -> np.ndarray:
    if n_trials * n_times > MAX_NOISE_SAMPLES:
        raise InputError(
            f"{n_trials} trials of {n_times:,} samples are past the limit of "
            f"{MAX_NOISE_SAMPLES:,} samples of noise; cut the signal into windows."
        )
    # The legacy generator, because PyEMD's numbers come from it.
    generator, noise = np.random.RandomState(seed), np.empty((n_trials, n_times))
    for row in noise:  # one call would block Ctrl-C for seconds
        row[:] = generator.standard_normal(n_times)
    return noise


def iter_noise_modes(
    seed: int, n_trials: int, n_times: int, n_modes: int, settings: SiftSettings
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield consecutive modes (n, n_trials, n_times) and the std of each trial's first mode.

    They depend on no signal, so all signals share them. They come in one cached array, or, if that
    would not fit the cache, one mode at a time.
    """
    if 8 * n_modes * n_trials * n_times <= _CACHE_BYTES:
        yield _get_cached_modes(seed, n_trials, n_times, n_modes, settings)
    else:
        yield from _decompose_noise(seed, n_trials, n_times, n_modes, 1, settings)


@cachetools.cached(
    cachetools.LRUCache(_CACHE_BYTES, getsizeof=lambda entry: entry[0].nbytes),
    key=lambda *arguments: (*arguments[:-1], arguments[-1].n_sifts),
    condition=threading.Condition(),
)
def _get_cached_modes(
    seed: int, n_trials: int, n_times: int, n_modes: int, settings: SiftSettings
) -> tuple[np.ndarray, np.ndarray]:
    return next(_decompose_noise(seed, n_trials, n_times, n_modes, n_modes, settings))


def _decompose_noise(
    seed: int, n_trials: int, n_times: int, n_modes: int, step: int, settings: SiftSettings
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    residues = draw_white_noise(seed, n_trials, n_times)
    is_finished = np.zeros(n_trials, dtype=bool)
    modes = np.empty((step, n_trials, n_times))

    def create_worker(cancelled: np.ndarray) -> Callable[[int], None]:
        workspace = create_workspace(n_times, settings.n_sifts, cancelled)
        return lambda trial: _extract_next_modes(
            residues[trial], is_finished, modes, trial, workspace
        )

    for first in range(0, n_modes, step):
        run_in_threads(range(n_trials), create_worker, settings.thread_count, step * n_times)
        if first == 0:
            first_mode_stds = np.array([mode.std() for mode in modes[0]])
        yield modes, first_mode_stds


@kernel
def _extract_next_modes(
    residue: np.ndarray,
    is_finished: np.ndarray,
    modes: np.ndarray,
    trial: int,
    workspace: Workspace,
) -> None:
    """Move modes out of `residue`. After the last one comes the residue itself, and then zeros."""
    n, work = len(residue), workspace[0]
    for k in range(len(modes)):
        for i in range(n):
            work[INPUT, i] = residue[i]
        row = NO_MODE if is_finished[trial] else extract_mode(workspace, n, False)
        mode = work[INPUT if row == NO_MODE else row, :n]
        is_finished[trial] = is_remainder_negligible(residue, mode, 1.0)
        for i in range(n):
            modes[k, trial, i] = mode[i]
            residue[i] -= mode[i]
