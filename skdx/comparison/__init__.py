"""Compare models on the same folds, over several seeds."""

from skdx.comparison._compare import compare
from skdx.comparison._result import Comparison
from skdx.comparison._significance import corrected_t_test, welch_test
from skdx.comparison._text import describe
from skdx.experiments import Contender, NoiseSpec, SplitSpec, Study

__all__ = [
    "Comparison",
    "Contender",
    "NoiseSpec",
    "SplitSpec",
    "Study",
    "compare",
    "corrected_t_test",
    "describe",
    "welch_test",
]
