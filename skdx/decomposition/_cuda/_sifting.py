"""The CUDA kernel that extracts one mode from each of many signals, a thread block for each."""

import numpy as np
from numba_cuda_mlir import cuda
from numpy import float64, int32, uint32

from skdx.decomposition._cuda._block import (
    BLOCK_SIZE,
    WARP_COUNT,
    WARP_SIZE,
    cuda_kernel,
    device_function,
    max_over_block,
    sum_over_block,
)
from skdx.decomposition._cuda._device_rules import (
    has_balanced_counts,
    is_converged,
    is_negligible,
    is_zero_crossing,
    mirror_end,
)
from skdx.decomposition._cuda._extrema import (
    FIRST_SAMPLE,
    LAST_SAMPLE,
    Span,
    collect_knots,
    get_preceding_sample,
    get_span,
    mark_extrema,
    publish_edges,
)
from skdx.decomposition._cuda._spline import (
    KNOTS_PER_TILE,
    evaluate_segment,
    find_segment,
    load_segment,
    solve_tile,
)
from skdx.decomposition._rules import LOWER, MAX_SIFTS, MIN_REMAINDER, MIRRORED, UPPER

# The status of a signal, which the kernel reads and updates. It skips one that is not ACTIVE, and
# one whose mode leaves a negligible remainder becomes LAST_MODE, or WHOLE_MODE if it leaves none.
ACTIVE, LAST_MODE, WHOLE_MODE, NO_MODE = range(4)

#: The longest signal whose knots fit in shared memory.
MAX_SHARED_LENGTH = 2048
_SHARED_KNOTS = MAX_SHARED_LENGTH // 2 + 2 * MIRRORED
_SHORT_SPAN = MAX_SHARED_LENGTH // BLOCK_SIZE
_FIRST, _LAST = 0, 2


def count_knot_slots(n_times: int) -> int:
    """The slots that one envelope can need."""
    return (n_times + 1) // 2 + 2 * MIRRORED


@cuda_kernel
def sift_short_signals(
    signals: np.ndarray, modes: np.ndarray, statuses: np.ndarray, n_sifts: int, is_last: bool
) -> None:
    """Write the first mode of each row of `signals` to `modes`, and update its status."""
    x = cuda.shared.array((2, _SHARED_KNOTS), np.int16)
    y = cuda.shared.array((2, _SHARED_KNOTS), float64)
    slopes = cuda.shared.array((2, _SHARED_KNOTS), float64)
    h = cuda.local.array(_SHORT_SPAN, float64)
    previous = cuda.local.array(_SHORT_SPAN, float64)
    marks = cuda.local.array(_SHORT_SPAN, np.int8)
    _sift_signal(signals, modes, statuses, n_sifts, is_last, x, y, slopes, h, previous, marks)


@cuda_kernel
def sift_long_signals(
    signals: np.ndarray,
    modes: np.ndarray,
    statuses: np.ndarray,
    n_sifts: int,
    is_last: bool,
    all_x: np.ndarray,
    all_y: np.ndarray,
    all_slopes: np.ndarray,
    all_h: np.ndarray,
    all_previous: np.ndarray,
    all_marks: np.ndarray,
) -> None:
    """As `sift_short_signals`, with all arrays in global memory.

    The last three are (n_signals, span length, ``BLOCK_SIZE``), so that accesses are coalesced.
    """
    block, thread = cuda.blockIdx.x, cuda.threadIdx.x
    x, y, slopes = all_x[block], all_y[block], all_slopes[block]
    h, previous = all_h[block, :, thread], all_previous[block, :, thread]
    marks = all_marks[block, :, thread]
    _sift_signal(signals, modes, statuses, n_sifts, is_last, x, y, slopes, h, previous, marks)


@device_function
def _sift_signal(
    signals: np.ndarray,
    modes: np.ndarray,
    statuses: np.ndarray,
    n_sifts: int,
    is_last: bool,
    x: np.ndarray,
    y: np.ndarray,
    slopes: np.ndarray,
    h: np.ndarray,
    previous: np.ndarray,
    marks: np.ndarray,
) -> None:
    partials = cuda.shared.array(WARP_COUNT, float64)
    count_partials = cuda.shared.array(WARP_COUNT, np.int64)
    bounds = cuda.shared.array(4, int32)
    edges = cuda.shared.array((2, BLOCK_SIZE), float64)
    block, span = cuda.blockIdx.x, get_span(signals.shape[1])
    signal, mode, is_active = signals[block], modes[block], statuses[block] == ACTIVE
    for offset in range(span[2]):
        h[uint32(offset)] = signal[uint32(span[1] + offset)]

    status, may_stop, sift_count, extremum_count = NO_MODE, False, 0, 0
    publish_edges(h, span, edges)
    while is_active:
        found = mark_extrema(h, marks, span, edges, mode, count_partials)
        preceding, counts = (found[0], found[1]), (found[2], found[3])
        extremum_count = counts[UPPER] + counts[LOWER]
        if sift_count == MAX_SIFTS or (
            may_stop and _passes_stop_tests(previous, h, span, edges, extremum_count, partials)
        ):
            status = ACTIVE
            break
        if extremum_count <= 2:
            break
        has_wrong_sign = collect_knots(h, marks, span, preceding, x, y)
        cuda.syncthreads()
        if cuda.threadIdx.x < 2:
            has_wrong_sign |= _mirror_knots(x, y, counts, span, edges, bounds)
        may_stop = not cuda.syncthreads_or(int32(has_wrong_sign)) and not n_sifts
        _fit_splines(x, y, slopes, bounds)
        for offset in range(span[2] if may_stop else 0):
            previous[uint32(offset)] = h[uint32(offset)]
        _subtract_mean(h, span, preceding, x, y, slopes, bounds)
        publish_edges(h, span, edges)
        sift_count += 1
        if sift_count == n_sifts:
            status = ACTIVE
            break

    if status == ACTIVE:
        status = _store_mode(signal, h, mode, span, partials)
        if extremum_count <= 2 and (is_last or status != ACTIVE):
            status = NO_MODE
    if cuda.threadIdx.x == 0:
        statuses[block] = status


@device_function
def _mirror_knots(
    x: np.ndarray,
    y: np.ndarray,
    counts: tuple[int, int],
    span: Span,
    edges: np.ndarray,
    bounds: np.ndarray,
) -> bool:
    """Extend the left (thread 0) or right end; return whether a new knot has the wrong sign."""
    is_right = cuda.threadIdx.x == 1
    end = span[0] - 1 if is_right else 0
    end_value = edges[LAST_SAMPLE, span[3]] if is_right else edges[FIRST_SAMPLE, 0]
    upper = MIRRORED + (counts[UPPER] - 1 if is_right else 0)
    lower = MIRRORED + (counts[LOWER] - 1 if is_right else 0)
    outermost = mirror_end(x, y, (upper, lower), counts, end, end_value)
    bound = _LAST if is_right else _FIRST
    bounds[bound + UPPER], bounds[bound + LOWER] = outermost[UPPER], outermost[LOWER]
    # The only knot that is no copy of an extremum is the end sample, next to the real knots.
    outward = 1 if is_right else -1
    return (outermost[UPPER] != upper and y[UPPER, upper + outward] < 0) or (
        outermost[LOWER] != lower and y[LOWER, lower + outward] > 0
    )


@device_function
def _fit_splines(x: np.ndarray, y: np.ndarray, slopes: np.ndarray, bounds: np.ndarray) -> None:
    warp = cuda.threadIdx.x // WARP_SIZE
    side, tile = uint32(warp % 2), warp // 2
    first, last = bounds[uint32(_FIRST + side)], bounds[uint32(_LAST + side)]
    while first + tile * KNOTS_PER_TILE <= last:
        solve_tile(x[side], y[side], slopes[side], first, last, tile)
        tile += WARP_COUNT // 2
    cuda.syncthreads()


@device_function
def _subtract_mean(
    h: np.ndarray,
    span: Span,
    preceding: tuple[int, int],
    x: np.ndarray,
    y: np.ndarray,
    slopes: np.ndarray,
    bounds: np.ndarray,
) -> None:
    start, count = span[1], span[2]
    upper_last, lower_last = bounds[_LAST + UPPER], bounds[_LAST + LOWER]
    upper_slot = int32(MIRRORED + preceding[UPPER] - 1 if preceding[UPPER] else bounds[UPPER])
    lower_slot = int32(MIRRORED + preceding[LOWER] - 1 if preceding[LOWER] else bounds[LOWER])
    # One slot early and already ended, so that the first sample loads both segments.
    upper_slot = int32(find_segment(x[UPPER], upper_slot, upper_last, start) - 1)
    lower_slot = int32(find_segment(x[LOWER], lower_slot, lower_last, start) - 1)
    upper = lower = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    position, offset = float64(start), int32(0)
    while offset < count:
        sample = h[uint32(offset)]
        if position >= upper[1]:
            upper_slot = int32(upper_slot + 1)
            upper = load_segment(x[UPPER], y[UPPER], slopes[UPPER], upper_slot, upper_last)
        if position >= lower[1]:
            lower_slot = int32(lower_slot + 1)
            lower = load_segment(x[LOWER], y[LOWER], slopes[LOWER], lower_slot, lower_last)
        total = evaluate_segment(upper, position) + evaluate_segment(lower, position)
        h[uint32(offset)] = sample - 0.5 * total
        position, offset = position + 1.0, int32(offset + 1)


@device_function
def _passes_stop_tests(
    old: np.ndarray,
    new: np.ndarray,
    span: Span,
    edges: np.ndarray,
    extremum_count: int,
    partials: np.ndarray,
) -> bool:
    crossing_count = change = old_energy = new_energy = 0.0
    previous = get_preceding_sample(edges)
    for offset in range(span[2]):
        before, after = old[uint32(offset)], new[uint32(offset)]
        crossing_count += 1.0 if is_zero_crossing(previous, after) else 0.0
        change += (after - before) * (after - before)
        old_energy += before * before
        new_energy += after * after
        previous = after
    if not has_balanced_counts(extremum_count, sum_over_block(crossing_count, partials)):
        return False
    change = sum_over_block(change, partials)
    old_energy = sum_over_block(old_energy, partials)
    new_energy = sum_over_block(new_energy, partials)
    if is_converged(change, old_energy, new_energy, np.nan, np.nan):
        return True
    low, high, relative_change = np.inf, -np.inf, 0.0
    for offset in range(span[2]):
        before, after = old[uint32(offset)], new[uint32(offset)]
        low, high = min(low, before), max(high, before)
        relative_change += ((after - before) / after) ** 2
    old_range = max_over_block(high, partials) + max_over_block(-low, partials)
    relative_change = sum_over_block(relative_change, partials)
    return is_converged(change, old_energy, new_energy, old_range, relative_change)


@device_function
def _store_mode(
    signal: np.ndarray,
    h: np.ndarray,
    mode: np.ndarray,
    span: Span,
    partials: np.ndarray,
) -> int:
    """Copy `h` to `mode`, and return the status."""
    low, high, total = np.inf, -np.inf, 0.0
    for offset in range(span[2]):
        mode[uint32(span[1] + offset)] = h[uint32(offset)]
        remainder = signal[uint32(span[1] + offset)] - h[uint32(offset)]
        low, high, total = min(low, remainder), max(high, remainder), total + abs(remainder)
    high, depth = max_over_block(high, partials), max_over_block(-low, partials)
    total = sum_over_block(total, partials)
    if max(high, depth) <= MIN_REMAINDER:
        return WHOLE_MODE
    return LAST_MODE if is_negligible(high + depth, total, 1.0) else ACTIVE
