"""The extrema of a signal that a thread block holds.

Each thread keeps a span of consecutive samples in an array of its own, and publishes the first and
last of them in the shared array `edges` for its neighbours.
"""

from typing import Any

import numpy as np
from numba_cuda_mlir import cuda
from numpy import int32, uint32

from skdx.decomposition._cuda._block import BLOCK_SIZE, device_function, scan_over_block
from skdx.decomposition._cuda._device_rules import classify_plateau
from skdx.decomposition._rules import LOWER, MIRRORED, NO_EXTREMUM, UPPER

FIRST_SAMPLE, LAST_SAMPLE = 0, 1

#: The signal's length, this thread's first position and sample count, and the last busy thread.
type Span = tuple[int, int, int, int]


@device_function
def get_span(n: int) -> Span:
    length = (n + BLOCK_SIZE - 1) // BLOCK_SIZE
    start = cuda.threadIdx.x * length
    return int32(n), int32(start), int32(min(max(n - start, 0), length)), int32((n - 1) // length)


@device_function
def publish_edges(h: np.ndarray, span: Span, edges: np.ndarray) -> None:
    thread = uint32(cuda.threadIdx.x)
    if span[2]:
        edges[FIRST_SAMPLE, thread], edges[LAST_SAMPLE, thread] = h[0], h[uint32(span[2] - 1)]
    cuda.syncthreads()


@device_function
def get_preceding_sample(edges: np.ndarray) -> float:
    """The sample before this thread's span; NaN before sample 0, which fails every comparison."""
    return edges[LAST_SAMPLE, uint32(cuda.threadIdx.x - 1)] if cuda.threadIdx.x else np.nan


@device_function
def mark_extrema(
    h: np.ndarray,
    marks: np.ndarray,
    span: Span,
    edges: np.ndarray,
    whole_signal: np.ndarray,
    partials: np.ndarray,
) -> tuple[int, int, int, int]:
    """Write each sample's envelope, or ``NO_EXTREMUM``, to `marks`. `whole_signal` is scratch.

    Returns the numbers of maxima and minima before this thread's span, then in the whole signal.
    """
    count, thread = span[2], cuda.threadIdx.x
    maxima = minima = int32(0)
    has_plateau = False
    if count:
        current, previous = h[0], get_preceding_sample(edges)
        rose, fell = current > previous, current < previous
        after_span = edges[FIRST_SAMPLE, uint32(thread + 1)] if thread < span[3] else np.nan
        offset = int32(0)
        while offset < count:
            following = h[uint32(offset + 1)] if int32(offset + 1) < count else after_span
            rises, falls = following > current, following < current
            is_maximum, is_minimum = rose & falls, fell & rises
            marks[uint32(offset)] = UPPER if is_maximum else LOWER if is_minimum else NO_EXTREMUM
            maxima, minima = int32(maxima + is_maximum), int32(minima + is_minimum)
            has_plateau |= following == current
            current, rose, fell, offset = following, rises, falls, int32(offset + 1)
    packed = (np.int64(maxima) << 32) + minima
    if cuda.syncthreads_or(int32(has_plateau)):
        packed += _mark_plateaus(h, marks, span, whole_signal)
    prefix, total = scan_over_block(packed, partials)
    low = 0x7FFFFFFF
    return int32(prefix >> 32), int32(prefix & low), int32(total >> 32), int32(total & low)


@device_function
def collect_knots(
    h: np.ndarray, marks: np.ndarray, span: Span, preceding: tuple[int, int], x: Any, y: Any
) -> bool:
    """Write this thread's knots to their slots; return whether one is on the wrong side of zero."""
    upper, lower = int32(MIRRORED + preceding[UPPER]), int32(MIRRORED + preceding[LOWER])
    has_wrong_sign = False
    offset = int32(0)
    while offset < span[2]:
        side, value = marks[uint32(offset)], h[uint32(offset)]
        is_maximum, is_minimum = side == UPPER, side == LOWER
        if side != NO_EXTREMUM:
            slot = uint32(upper if is_maximum else lower)
            x[uint32(side), slot], y[uint32(side), slot] = span[1] + offset, value
        has_wrong_sign |= (is_maximum & (value < 0)) | (is_minimum & (value > 0))
        upper, lower = int32(upper + is_maximum), int32(lower + is_minimum)
        offset = int32(offset + 1)
    return has_wrong_sign


@device_function
def _mark_plateaus(h: np.ndarray, marks: np.ndarray, span: Span, signal: np.ndarray) -> int:
    """Mark the plateaus whose middle is in this thread's span; return their packed counts."""
    n, span_start, span_stop = span[0], np.int64(span[1]), np.int64(span[1] + span[2])
    for offset in range(span[2]):
        signal[span_start + offset] = h[offset]
    cuda.syncthreads()
    start, packed = span_start, 0
    while 0 < start < span_stop and signal[start - 1] == signal[start]:
        start -= 1
    while start < span_stop:
        end = start
        while end < n - 1 and signal[end + 1] == signal[start]:
            end += 1
        if start < end < n - 1:
            step_in = signal[start] - signal[start - 1] if start else signal[n - 1] - signal[n - 2]
            side, middle = classify_plateau(start, end, step_in, signal[end + 1] - signal[end])
            if side != NO_EXTREMUM and span_start <= middle < span_stop:
                marks[middle - span_start] = side
                packed += 1 << 32 if side == UPPER else 1
        start = end + 1
    return packed
