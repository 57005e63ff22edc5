"""The scalar sifting rules of the CPU kernel, compiled for the GPU."""

from skdx.decomposition import _rules
from skdx.decomposition._cuda._block import device_function

classify_plateau = device_function(_rules.classify_plateau.py_func)
has_balanced_counts = device_function(_rules.has_balanced_counts.py_func)
is_converged = device_function(_rules.is_converged.py_func)
is_negligible = device_function(_rules.is_negligible.py_func)
is_zero_crossing = device_function(_rules.is_zero_crossing.py_func)
mirror_end = device_function(_rules.mirror_end.py_func)
