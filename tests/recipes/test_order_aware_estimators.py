"""scikit-learn's estimator checks.

The checks pass rows of a few anonymous values. The subclasses below only convert those into valid
input, so that the checks reach the estimators' own code.
"""

import numpy as np
import pandas as pd
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import validate_data

from skdx import Machine
from skdx.classifiers import OrderClassifier
from skdx.classifiers._order_table import OrderLayout, OrderTable
from skdx.features import IndicatorFeatures, OrderFeatures
from skdx.windows import as_frame


class TiledInput:
    """Repeats each row up to the length of a window."""

    def _check_input(self, X, *, reset):
        rows = validate_data(self, X, reset=reset, dtype=[np.float64, np.float32])
        frame = as_frame([np.resize(row, 128) for row in rows])
        checked = super()._check_input(frame, reset=reset)
        if reset:
            self.n_features_in_ = rows.shape[1]
        return checked


class TiledOrderFeatures(TiledInput, OrderFeatures):
    pass


class TiledIndicatorFeatures(TiledInput, IndicatorFeatures):
    pass


class ProjectedOrderClassifier(OrderClassifier):
    """Projects each row onto the columns of `OrderFeatures`."""

    def _build_table(self, X, *, reset):
        rows = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
        sizes = {
            "lines": 4,
            "floor": 32,
            "band": 128,
            "harmonic": 4,
            "envelope": 4,
            "modulation": 4,
        }
        names = [f"{family}_ch0_{index}" for family, size in sizes.items() for index in range(size)]
        projection = np.random.default_rng(0).normal(size=(rows.shape[1], len(names)))
        table = pd.DataFrame(np.arcsinh(np.nan_to_num(rows) @ projection), columns=names)
        table = table.assign(rpm=1800, refined_rpm=1800, scatter=0.01)
        if reset:
            self.layout_ = OrderLayout.from_names(table.columns)
        return OrderTable(table.to_numpy(np.float32), self.layout_)


SETTINGS = {"fs": 1000, "rpm": 1800, "machine": Machine("shaft")}


@parametrize_with_checks(
    [TiledOrderFeatures(**SETTINGS), TiledIndicatorFeatures(**SETTINGS), ProjectedOrderClassifier()]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
