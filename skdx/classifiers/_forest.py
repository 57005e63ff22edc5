"""A random forest whose fitted state is plain arrays."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from skdx.classifiers._base import BaseClassifier
from skdx.preprocessing.validation import check_constraints, check_table, require_integer

# Pairs of a row and a tree that are traversed at once; their indices then fit the CPU cache.
_BATCH_PATHS = 2**15


class ForestClassifier(BaseClassifier):
    """A random forest on a table of features, for labels or an indicator of faults.

    scikit-learn fits the trees. They are kept as arrays, which load under any version of it.

    Attributes
    ----------
    trees_ : dict of arrays
        Each tree's ``node_count``, and for the nodes of all trees in sequence, ``left_child`` and
        ``right_child`` (indices within the tree, -1 at a leaf), ``feature``, ``threshold`` and
        ``value``, the probabilities.
    """

    parameter_constraints: ClassVar = {"n_estimators": require_integer(1)}
    stored_attributes: ClassVar = {"trees_": "trees_"}

    def __init__(self, n_estimators: int = 300, *, random_state: int | None = 0) -> None:
        self.n_estimators = n_estimators
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit the trees."""
        from sklearn.ensemble import RandomForestRegressor  # Prediction does not need it.

        check_constraints(self)
        table = check_table(self, X, reset=True)
        indicator = self._binarize_codes(self._fit_target(y, len(table)))
        # Squared error on 0/1 columns is the Gini criterion, and the mean of a leaf a probability.
        forest = RandomForestRegressor(
            self.n_estimators, max_features="sqrt", random_state=self.random_state
        ).fit(table, indicator if indicator.shape[1] > 1 else indicator[:, 0])
        trees = [estimator.tree_ for estimator in forest.estimators_]
        self.trees_ = {
            "node_count": np.array([tree.node_count for tree in trees]),
            "left_child": np.concatenate([tree.children_left for tree in trees]),
            "right_child": np.concatenate([tree.children_right for tree in trees]),
            "feature": np.concatenate([tree.feature for tree in trees]),
            "threshold": np.concatenate([tree.threshold for tree in trees]),
            "value": np.concatenate([tree.value[..., 0] for tree in trees]),
        }
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities ``(n_windows, n_classes)``; for an indicator, one per fault."""
        check_is_fitted(self, "trees_")
        # scikit-learn chose the thresholds on float32 features.
        table = check_table(self, X, reset=False).astype(np.float32)
        batches = gen_batches(len(table), max(1, _BATCH_PATHS // len(self.trees_["node_count"])))
        values = self.trees_["value"]
        return np.vstack([values[self._find_leaves(table[rows])].mean(axis=0) for rows in batches])

    def _find_leaves(self, table: np.ndarray) -> np.ndarray:
        """Return the node index ``(n_trees, n_rows)`` of each row's leaf in each tree."""
        trees = self.trees_
        node_counts = trees["node_count"]
        roots = np.repeat(node_counts.cumsum() - node_counts, len(table))
        row_offsets = np.tile(np.arange(len(table)) * table.shape[1], len(node_counts))
        leaves, active = roots.copy(), np.arange(len(roots))
        # No path is longer than its tree, so the loop ends even on a damaged model.
        for _ in range(node_counts.max()):
            if not len(active := active[trees["left_child"][leaves[active]] >= 0]):
                break
            nodes = leaves[active]
            values = table.take(row_offsets[active] + trees["feature"][nodes])
            is_left = values <= trees["threshold"][nodes]
            children = np.where(is_left, trees["left_child"][nodes], trees["right_child"][nodes])
            leaves[active] = roots[active] + children
        return leaves.reshape(len(node_counts), len(table))
