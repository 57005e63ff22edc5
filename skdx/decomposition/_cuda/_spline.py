"""Cubic splines through an envelope's knots, by one warp for each tile of knots.

The unknowns are the slopes at the knots. Each lane eliminates its own consecutive rows in
registers, which leaves one equation a lane; parallel cyclic reduction across the warp solves those.
A knot's influence falls about fourfold with each knot between, so tiles that overlap by 27 knots
are independent to within rounding error.

Indices are cast to ``uint32``, as Numba would test a signed one for a negative value.
"""

import numpy as np
from numba_cuda_mlir import cuda
from numpy import float64, int32, uint32

from skdx.decomposition._cuda._block import ALL_LANES, WARP_SIZE, device_function

# Odd, so that the lanes read different banks of shared memory.
_ROWS_PER_LANE = 9
_OVERLAP_LANES = 3
KNOTS_PER_TILE = (WARP_SIZE - 2 * _OVERLAP_LANES) * _ROWS_PER_LANE

#: A cubic's first position, the next cubic's first position, and its coefficients from t⁰ to t³.
type Segment = tuple[float, float, float, float, float, float]


@device_function
def solve_tile(
    x: np.ndarray, y: np.ndarray, slopes: np.ndarray, first: int, last: int, tile: int
) -> None:
    """Write the slopes of one tile of the knots in slots `first` to `last`."""
    lane = cuda.threadIdx.x % WARP_SIZE
    start = int32(first + tile * KNOTS_PER_TILE + (lane - _OVERLAP_LANES) * _ROWS_PER_LANE)
    # Row j becomes slope[j] = d[j] + a[j] * left + c[j] * slope[j + 1], where `left` is the last
    # slope of the previous lane. The head is row 0 in terms of `left` and this lane's last slope.
    a = cuda.local.array(_ROWS_PER_LANE, float64)
    c = cuda.local.array(_ROWS_PER_LANE, float64)
    d = cuda.local.array(_ROWS_PER_LANE, float64)
    row_a, row_c, row_d = 1.0, 0.0, 0.0
    head_a, head_c, head_d = 0.0, 1.0, 0.0
    previous, current = _clamp_slot(start - 1, first, last), _clamp_slot(start, first, last)
    position, value = float64(x[current]), y[current]
    gap_in, rise_in = position - x[previous], value - y[previous]
    for j in range(_ROWS_PER_LANE):
        slot = int32(start + j)
        following = _clamp_slot(slot + 1, first, last)
        next_position, next_value = float64(x[following]), y[following]
        gap_out, rise_out = next_position - position, next_value - value
        lower, diagonal, upper, right_side = 0.0, 1.0, 0.0, 0.0
        if first < slot < last:
            product = gap_in * gap_out
            lower, upper = gap_out * product, gap_in * product
            diagonal = 2.0 * (lower + upper)
            right_side = 3.0 * (gap_out * gap_out * rise_in + gap_in * gap_in * rise_out)
        elif slot == first or slot == last:  # noqa: SIM109
            end_row = _build_end_row(x, y, slot, 1 if slot == first else -1, last - first)
            lower = 0.0 if slot == first else end_row[1]
            upper = end_row[1] if slot == first else 0.0
            diagonal, right_side = end_row[0], end_row[2]
        inverse = 1.0 / (diagonal + lower * row_c)
        row_a = -lower * row_a * inverse
        row_c = -upper * inverse
        row_d = (right_side - lower * row_d) * inverse
        a[j], c[j], d[j] = row_a, row_c, row_d
        if j < _ROWS_PER_LANE - 1:
            head_a += head_c * row_a
            head_d += head_c * row_d
            head_c *= row_c
        position, value, gap_in, rise_in = next_position, next_value, gap_out, rise_out

    if lane == 0:
        row_a = 0.0
    if lane == WARP_SIZE - 1:
        row_c = 0.0
    scale = 1.0 / (1.0 - row_c * cuda.shfl_down_sync(ALL_LANES, head_a, 1))
    slope = _solve_across_warp(
        row_a * scale,
        row_c * cuda.shfl_down_sync(ALL_LANES, head_c, 1) * scale,
        (row_d + row_c * cuda.shfl_down_sync(ALL_LANES, head_d, 1)) * scale,
    )
    left = cuda.shfl_up_sync(ALL_LANES, slope, 1)
    if _OVERLAP_LANES <= lane < WARP_SIZE - _OVERLAP_LANES:
        for step in range(_ROWS_PER_LANE):
            j = _ROWS_PER_LANE - 1 - step
            if step:
                slope = d[j] + a[j] * left + c[j] * slope
            if int32(start + j) <= last:
                slopes[uint32(start + j)] = slope


@device_function
def find_segment(x: np.ndarray, slot: int, last: int, position: int) -> int:
    """The slot, from `slot` on, of the knot whose cubic covers `position`."""
    while slot + 1 < last and x[uint32(slot + 1)] <= position:
        slot = int32(slot + 1)
    return slot


@device_function
def load_segment(x: np.ndarray, y: np.ndarray, slopes: np.ndarray, slot: int, last: int) -> Segment:
    """The cubic from the knot in `slot` to the next."""
    left, right = uint32(slot), uint32(slot + 1)
    start, stop = float64(x[left]), float64(x[right])
    inverse = 1.0 / (stop - start)
    chord = (y[right] - y[left]) * inverse
    curvature = (slopes[left] + slopes[right] - 2.0 * chord) * inverse
    quadratic = (chord - slopes[left]) * inverse - curvature
    if right == uint32(last):
        stop = np.inf
    return start, stop, y[left], slopes[left], quadratic, curvature * inverse


@device_function
def evaluate_segment(segment: Segment, position: float) -> float:
    t = position - segment[0]
    return ((segment[5] * t + segment[4]) * t + segment[3]) * t + segment[2]


@device_function
def _clamp_slot(slot: int, first: int, last: int) -> int:
    return uint32(min(max(int32(slot), first), last))


@device_function
def _build_end_row(
    x: np.ndarray, y: np.ndarray, end: int, inward: int, segment_count: int
) -> tuple[float, float, float]:
    """The diagonal, inner coefficient and right side: not-a-knot, or natural for three knots."""
    outer, middle, inner = uint32(end), uint32(end + inward), uint32(end + 2 * inward)
    gap, rise = float64(x[middle]) - x[outer], y[middle] - y[outer]
    next_gap, next_rise = float64(x[inner]) - x[middle], y[inner] - y[middle]
    span = gap + next_gap
    if segment_count == 2:
        diagonal, neighbour, right_side = 2.0 * gap, gap, 3.0 * rise
    else:
        diagonal, neighbour = span * gap * next_gap * next_gap, span * span * gap * next_gap
        right_side = (gap + 2.0 * span) * next_gap * next_gap * rise + gap * gap * gap * next_rise
    return diagonal, neighbour, right_side


@device_function
def _solve_across_warp(a: float, c: float, d: float) -> float:
    """Solve ``u[lane] = d + a u[lane - 1] + c u[lane + 1]``; terms 36 knots away are dropped."""
    for distance in (1, 2):
        a_left = cuda.shfl_up_sync(ALL_LANES, a, distance)
        c_left = cuda.shfl_up_sync(ALL_LANES, c, distance)
        d_left = cuda.shfl_up_sync(ALL_LANES, d, distance)
        a_right = cuda.shfl_down_sync(ALL_LANES, a, distance)
        c_right = cuda.shfl_down_sync(ALL_LANES, c, distance)
        d_right = cuda.shfl_down_sync(ALL_LANES, d, distance)
        scale = 1.0 / (1.0 - a * c_left - c * a_right)
        a, c, d = a * a_left * scale, c * c_right * scale, (d + a * d_left + c * d_right) * scale
    return d
