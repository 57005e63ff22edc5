"""The decompositions on an NVIDIA GPU. Importing this package loads numba-cuda-mlir."""

from skdx.decomposition._cuda._batches import run_ceemdan_stages, run_eemd

__all__ = ["run_ceemdan_stages", "run_eemd"]
