"""Which features separate the classes."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from skdx.dsp import divide_or_zero
from skdx.errors import InputError


def rank_features(features: Any, y: Any, groups: Any = None) -> pd.DataFrame:
    """Rank each feature by how well a threshold on it separates one class or fault.

    The measure is the area under the ROC curve, so neither units nor outliers affect it.

    Parameters
    ----------
    features : DataFrame or array of shape (n_windows, n_features)
    y : labels, or an indicator with one column per fault
    groups : array of shape (n_windows,), optional
        Each window's recording. Each recording then counts once, by its median, and a feature
        gains no score from the many windows of one long recording.

    Returns
    -------
    DataFrame
        One row per feature, best first. ``auc`` runs from 0.5 (useless) to 1; ``target`` is the
        class or fault that it separates best, and ``direction`` says if it is then ``higher`` or
        ``lower``.

    Examples
    --------
    >>> table = pd.DataFrame({"rms": [1, 3, 2, 4], "kurtosis": [9, 8, 3, 3]})
    >>> rank_features(table, ["crack", "crack", "normal", "normal"])
               auc target direction
    kurtosis  1.00  crack    higher
    rms       0.75  crack     lower
    """
    table = pd.DataFrame(features).reset_index(drop=True)
    targets = pd.get_dummies(np.asarray(y)) if np.ndim(y) == 1 else pd.DataFrame(y)
    if len(targets) != len(table) or (groups is not None and len(groups) != len(table)):
        raise InputError(
            f"y and groups need one entry for each of the {len(table)} rows.", parameter="y"
        )
    if pd.isna(np.asarray(y)).any() or not targets.isin([0, 1]).all(axis=None):
        raise InputError(
            "y must hold a label in every row, or only 0 and 1 if it is a table.", parameter="y"
        )
    if len(
        invalid_columns := table.columns.difference(
            table.dropna(axis=1).select_dtypes(["number", bool]).columns
        )
    ):
        raise InputError(
            f"The feature {invalid_columns[0]!r} holds NaN or text; fill it or drop it.",
            parameter="features",
        )
    is_member = targets.to_numpy(bool)
    if groups is not None:
        _, class_codes = np.unique(is_member, axis=0, return_inverse=True)
        keys = [pd.factorize(np.asarray(groups))[0], class_codes]
        table = table.groupby(keys).median()
        is_member = pd.DataFrame(is_member).groupby(keys).first().to_numpy()

    n_members = is_member.sum(axis=0)
    n_pairs = n_members * (len(is_member) - n_members)
    if not n_pairs.any():
        raise InputError("y holds one class only; add windows of another condition.", parameter="y")
    # The Mann-Whitney statistic, centred so that 0 is chance.
    ranks = rankdata(table.to_numpy(float), axis=0) - (len(is_member) + 1) / 2
    centered_aucs = divide_or_zero(ranks.T @ is_member, n_pairs)
    best = np.abs(centered_aucs).argmax(axis=1)
    centered_auc = centered_aucs[np.arange(len(best)), best]
    ranking = pd.DataFrame(
        {
            "auc": 0.5 + np.abs(centered_auc),
            "target": targets.columns[best],
            "direction": np.where(centered_auc < 0, "lower", "higher"),
        },
        index=table.columns,
    )
    return ranking.sort_values("auc", ascending=False, kind="stable")
