"""The effect of each searched parameter on the Brier score, with its uncertainty."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import stats

_COLUMNS = ["model", "parameter", "min", "max", "effect", "low", "high"]


def estimate_effects(trials: pd.DataFrame, parameters: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Regress each model's first-fold Brier score, which pruned trials have too, on `parameters`.

    ``effect`` is the linear change from ``min`` to ``max``, the extreme values that were tried,
    and ``low`` and ``high`` bound its 95% interval. Only numeric parameters are included, and a
    model needs two more trials than it has such parameters.
    """
    rows = []
    for model, members in trials.dropna(subset="first_fold_brier").groupby("model", sort=False):
        values = members[list(parameters[model])].infer_objects().select_dtypes("number")
        values = values.loc[:, (values.nunique() > 1) & values.notna().all()]
        scaled = (values - values.min()) / (values.max() - values.min())
        design = np.column_stack([scaled, np.ones(len(members))])
        degrees_of_freedom = len(design) - design.shape[1]
        coefficients, residuals, *_ = np.linalg.lstsq(design, members["first_fold_brier"])
        if not len(residuals):  # too few trials, or collinear parameters
            continue
        variances = np.diag(np.linalg.inv(design.T @ design)) * residuals[0] / degrees_of_freedom
        margins = stats.t.ppf(0.975, degrees_of_freedom) * np.sqrt(variances)
        rows += [
            (model, name, column.min(), column.max(), effect, effect - margin, effect + margin)
            for (name, column), effect, margin in zip(
                values.items(), coefficients, margins, strict=False
            )
        ]
    return pd.DataFrame(rows, columns=_COLUMNS)
