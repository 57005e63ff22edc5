"""How the kernels are compiled and cached."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]
# Kernels allocate nothing, so they need no reference counting. A zero divisor must give inf or NaN:
# one stop test relies on it.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}


def _create_decorator(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        # Numba checks only a function's own file, and would keep stale code from the others.
        function.__qualname__ += _DIGEST
        compiled = numba.njit(**_OPTIONS | options)(function)
        # With no writable directory anywhere, each process compiles for itself.
        with contextlib.suppress(RuntimeError):
            compiled.enable_caching()
        return compiled

    return decorate


kernel = _create_decorator()
#: For helpers of inner loops, which LLVM would otherwise call.
inlined = _create_decorator(forceinline=True)
#: For sums whose order does not matter, which LLVM may then vectorise.
reduction = _create_decorator(fastmath={"reassoc", "contract", "nsz"})
