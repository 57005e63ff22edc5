"""Whether two models' scores differ by more than chance."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


def welch_test(first: ArrayLike, second: ArrayLike) -> float:
    """The two-sided p-value of Welch's t-test, for independent repeats on one split.

    It covers the variance of training, not that of the split. The result is NaN with
    fewer than two scores of either model, or if neither model's scores vary.

    >>> round(welch_test([0.97, 0.96, 0.96], [0.91, 0.90, 0.91]), 4)
    0.0003
    """
    samples = [np.asarray(scores, dtype=float) for scores in (first, second)]
    if min(map(len, samples)) < 2 or not any(map(np.ptp, samples)):
        return np.nan
    a, b = ((scores.mean(), scores.std(ddof=1), len(scores)) for scores in samples)
    return float(stats.ttest_ind_from_stats(*a, *b, equal_var=False).pvalue)


def corrected_t_test(first: ArrayLike, second: ArrayLike, test_train_ratio: float) -> float:
    """The two-sided p-value of Nadeau and Bengio's corrected resampled t-test.

    `first` and `second` hold one score per fold. Folds share training rows, so the variance of the
    mean difference is taken as ``(1 / k + test_train_ratio) s²`` instead of ``s² / k``. The result
    is NaN with fewer than two folds, or if the differences do not vary.
    """
    differences = np.asarray(first, dtype=float) - np.asarray(second, dtype=float)
    k = len(differences)
    if k < 2 or np.ptp(differences) < 1e-12:
        return np.nan
    t = differences.mean() / np.sqrt((1 / k + test_train_ratio) * differences.var(ddof=1))
    return float(2 * stats.t.sf(abs(t), k - 1))
