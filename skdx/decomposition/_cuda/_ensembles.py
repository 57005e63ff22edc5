"""The CUDA kernels that prepare the trials of an ensemble for sifting, and average their modes.

Trials are summed in order by one thread, so that neither the batch nor the schedule can change the
rounding. `trials`, `trial_modes` and `statuses` have a row for each trial of each signal.
"""

import math

import numpy as np
from numba_cuda_mlir import cuda

from skdx.decomposition._cuda._block import (
    BLOCK_SIZE,
    WARP_COUNT,
    cuda_kernel,
    max_over_block,
    sum_over_block,
)
from skdx.decomposition._cuda._device_rules import is_negligible
from skdx.decomposition._cuda._sifting import ACTIVE, LAST_MODE, NO_MODE
from skdx.decomposition._rules import ENSEMBLE_TOLERANCE


@cuda_kernel
def advance_eemd(
    signals: np.ndarray,
    noises: np.ndarray,
    trials: np.ndarray,
    totals: np.ndarray,
    trial_modes: np.ndarray,
    statuses: np.ndarray,
    modes: np.ndarray,
    k: int,
) -> None:
    """Average mode `k` over the trials, and subtract it from them; ``k=-1`` initialises them."""
    row, position = divmod(cuda.grid(1), signals.shape[1])
    if row >= len(signals):
        return
    mode_sum = residue_sum = 0.0
    for trial in range(len(noises)):
        index = row * len(noises) + trial
        total = totals[index, position] if k >= 0 else 0.0
        if k < 0 and position == 0:
            statuses[index] = ACTIVE
        if k >= 0 and statuses[index] != NO_MODE:
            mode_sum += trial_modes[index, position]
            total += trial_modes[index, position]
        residue = signals[row, position] + noises[trial, position] - total
        totals[index, position], trials[index, position] = total, residue
        residue_sum += residue
    if k >= 0:
        modes[row, k, position] = mode_sum / len(noises)
        modes[row, -1, position] = residue_sum / len(noises)


@cuda_kernel
def start_ceemdan_stage(
    residues: np.ndarray,
    bank: np.ndarray,
    noise_divisors: np.ndarray,
    stage: int,
    noise: float,
    is_first: bool,
    trials: np.ndarray,
    statuses: np.ndarray,
) -> None:
    """Add noise to the residues. An extra trial without noise tests whether a residue splits."""
    partials = cuda.shared.array(WARP_COUNT, np.float64)
    index, n_trials, n = cuda.blockIdx.x, bank.shape[1], residues.shape[1]
    row, trial = divmod(index, n_trials + 1)
    residue, positions = residues[row], range(cuda.threadIdx.x, n, BLOCK_SIZE)
    if trial == n_trials:
        low, high, total = np.inf, -np.inf, 0.0
        for i in positions:
            trials[index, i] = residue[i]
            low, high, total = min(low, residue[i]), max(high, residue[i]), total + abs(residue[i])
        value_range = max_over_block(high, partials) + max_over_block(-low, partials)
        is_flat = is_negligible(value_range, sum_over_block(total, partials), ENSEMBLE_TOLERANCE)
        status = NO_MODE if is_first or is_flat else ACTIVE
    else:
        total = squares = 0.0
        for i in positions:
            total += residue[i]
        mean = sum_over_block(total, partials) / n
        for i in positions:
            squares += (residue[i] - mean) * (residue[i] - mean)
        level = noise * math.sqrt(sum_over_block(squares, partials) / n)
        gain = level / noise_divisors[stage, trial]
        for i in positions:
            trials[index, i] = residue[i] + gain * bank[stage, trial, i]
        status = ACTIVE
    if cuda.threadIdx.x == 0:
        statuses[index] = status


@cuda_kernel
def finish_ceemdan_stage(
    residues: np.ndarray,
    trials: np.ndarray,
    trial_modes: np.ndarray,
    statuses: np.ndarray,
    modes: np.ndarray,
    stage: int,
    is_first: bool,
    averages_modes: bool,
) -> None:
    """Move the mode of this stage out of the residues, which are also the last row of `modes`."""
    row, position = divmod(cuda.grid(1), residues.shape[1])
    if row >= len(residues):
        return
    n_trials = len(trials) // len(residues) - 1
    first = row * (n_trials + 1)
    residue, mode = residues[row, position], 0.0
    if is_first or statuses[first + n_trials] <= LAST_MODE:
        total = 0.0
        for index in range(first, first + n_trials):
            noisy, sifted = trials[index, position], trial_modes[index, position]
            # PyEMD takes a signal that does not split as both its mode and its local mean.
            if statuses[index] > LAST_MODE:
                total += noisy
            else:
                total += sifted if averages_modes else noisy - sifted
        mean = total / n_trials
        mode, residue = (mean, residue - mean) if averages_modes else (residue - mean, mean)
    modes[row, stage, position] = mode
    modes[row, -1, position] = residues[row, position] = residue
