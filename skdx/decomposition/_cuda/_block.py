"""How the CUDA kernels are compiled, and the reductions that a thread block computes together."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba_cuda_mlir import cuda

WARP_SIZE = 32
#: A constant, because it fixes the order of every sum and so the rounding.
BLOCK_SIZE = 128
WARP_COUNT = BLOCK_SIZE // WARP_SIZE
ALL_LANES = 0xFFFFFFFF
_KERNEL_OPTIONS = {"max_registers": 96, "annotations_as_signatures": False}

_SOURCE_PATHS = sorted(Path(__file__).parent.parent.rglob("*.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCE_PATHS)).hexdigest()[:12]

device_function: Callable[[Callable[..., Any]], Any] = cuda.jit(
    device=True, inline="always", annotations_as_signatures=False
)


def cuda_kernel(function: Callable[..., None]) -> Any:
    """Compile `function` on its first launch, and cache it where a directory is writable."""
    # Numba checks only a function's own file, and would keep stale code from the others.
    function.__qualname__ += _DIGEST
    with contextlib.suppress(RuntimeError):
        return cuda.jit(function, **_KERNEL_OPTIONS, cache=True)
    return cuda.jit(function, **_KERNEL_OPTIONS)


@device_function
def sum_over_block(value: float, partials: np.ndarray) -> float:
    """The sum of every thread's `value`. `partials` is shared, with a slot for each warp."""
    for distance in (16, 8, 4, 2, 1):
        value += cuda.shfl_xor_sync(ALL_LANES, value, distance)
    _publish_partial(value, partials)
    total = 0.0
    for warp in range(WARP_COUNT):
        total += partials[warp]
    return total


@device_function
def max_over_block(value: float, partials: np.ndarray) -> float:
    """The maximum of every thread's `value`."""
    for distance in (16, 8, 4, 2, 1):
        value = max(value, cuda.shfl_xor_sync(ALL_LANES, value, distance))
    _publish_partial(value, partials)
    for warp in range(WARP_COUNT):
        value = max(value, partials[warp])
    return value


@device_function
def scan_over_block(value: int, partials: np.ndarray) -> tuple[int, int]:
    """The sum of `value` over the preceding threads, and over all threads.

    The caller must synchronise the block between two scans.
    """
    lane, own_warp = cuda.threadIdx.x % WARP_SIZE, cuda.threadIdx.x // WARP_SIZE
    inclusive = value
    for distance in (1, 2, 4, 8, 16):
        preceding = cuda.shfl_up_sync(ALL_LANES, inclusive, distance)
        if lane >= distance:
            inclusive += preceding
    if lane == WARP_SIZE - 1:
        partials[own_warp] = inclusive
    cuda.syncthreads()
    prefix, total = inclusive - value, 0
    for warp in range(WARP_COUNT):
        total += partials[warp]
        if warp < own_warp:
            prefix += partials[warp]
    return prefix, total


@device_function
def _publish_partial(value: float, partials: np.ndarray) -> None:
    cuda.syncthreads()  # the previous reduction may still be reading
    if cuda.threadIdx.x % WARP_SIZE == 0:
        partials[cuda.threadIdx.x // WARP_SIZE] = value
    cuda.syncthreads()
