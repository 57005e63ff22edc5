"""Validation of the parameters that the decompositions share."""

import contextlib
import ctypes
import functools
from numbers import Integral
from typing import NamedTuple

from skdx.decomposition._rules import MAX_SIFTS
from skdx.decomposition._threads import resolve_thread_count
from skdx.errors import InputError

MAX_MODES = 100
_DEVICES = ("auto", "cpu", "cuda")


class SiftSettings(NamedTuple):
    """Validated settings of a decomposition. ``n_sifts=0`` selects the default stop rule."""

    n_sifts: int
    thread_count: int
    uses_cuda: bool


def check_count(name: str, value: int, limit: int = MAX_MODES) -> None:
    if not isinstance(value, Integral) or not 1 <= value <= limit:
        raise InputError(
            f"{name}={value!r}; it must be an integer from 1 to {limit}.", parameter=name
        )


def check_settings(
    n_imfs: int, n_sifts: int | None, n_jobs: int | None, device: str
) -> SiftSettings:
    check_count("n_imfs", n_imfs)
    if n_sifts is not None:
        check_count("n_sifts", n_sifts, MAX_SIFTS)
    _check_device(device)
    # "auto" stays on the CPU until the kernels have been verified and timed on a GPU.
    return SiftSettings(int(n_sifts or 0), resolve_thread_count(n_jobs), device == "cuda")


@functools.cache
def is_cuda_available() -> bool:
    with contextlib.suppress(OSError, ImportError):
        # Importing the compiler takes seconds and hundreds of megabytes, so the driver comes first.
        ctypes.CDLL("libcuda.so.1")
        from numba_cuda_mlir import cuda

        return bool(cuda.is_available())
    return False


def _check_device(device: str) -> None:
    if device not in _DEVICES:
        raise InputError(f"device={device!r}; choose 'auto', 'cpu' or 'cuda'.", parameter="device")
    if device == "cuda" and not is_cuda_available():
        raise InputError(
            "device='cuda' needs an NVIDIA GPU, its driver and skdx's extra 'cuda', and one of "
            "them is missing; use device='cpu'.",
            parameter="device",
        )
