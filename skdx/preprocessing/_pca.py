"""Wu and Sun's adaptive principal component analysis."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skdx.errors import InputError
from skdx.preprocessing.validation import (
    check_constraints,
    check_table,
    require_integer,
    require_number,
)


class AdaptivePCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Mean imputation, z-scores, and the fewest principal components that explain `variance`.

    NaN and infinity count as missing. A feature that is constant or always missing in training has
    no effect on the output.

    Parameters
    ----------
    variance : float
        Fraction of the z-scores' variance to keep, above 0 and at most 1.
    max_components : int, optional
        Keep at most this many components, even if they explain less than `variance`.

    Attributes
    ----------
    n_components_ : int
    components_ : array (n_components_, n_features)
    explained_variance_ratio_ : array (n_components_,)
    mean_, scale_ : arrays (n_features,)

    Examples
    --------
    >>> a, b = np.random.default_rng(0).normal(size=(2, 50))
    >>> AdaptivePCA().fit(np.column_stack([a, 1000 * a, b, a - b])).n_components_
    2
    """

    mean_: np.ndarray
    scale_: np.ndarray
    components_: np.ndarray
    n_components_: int

    parameter_constraints: ClassVar = {
        "variance": require_number("above 0 and at most 1", lambda value: 0 < value <= 1),
        "max_components": require_integer(1).allow_none(),
    }
    stored_attributes: ClassVar = {
        "mean_": "mean_",
        "scale_": "scale_",
        "components_": "components_",
        "n_components_": "n_components_",
        "explained_variance_ratio_": "explained_variance_ratio_",
    }

    def __init__(self, variance: float = 0.98, *, max_components: int | None = None) -> None:
        self.variance = variance
        self.max_components = max_components

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the means, scales and components."""
        check_constraints(self)
        table = check_table(self, X, reset=True, ensure_all_finite=False, ensure_min_samples=2)
        self.mean_ = np.ma.masked_invalid(table).mean(axis=0).filled(0.0)
        centred = self._center_table(table)
        scale = centred.std(axis=0)
        # A constant column's deviation is the rounding error of its mean, not zero.
        varies = scale > len(table) * np.finfo(float).eps * np.abs(self.mean_)
        if not varies.any():
            raise InputError(
                "No feature varies between the rows of X; check the signals.", parameter="X"
            )
        self.scale_ = np.where(varies, scale, 1.0)
        solver = "covariance_eigh" if len(table) > table.shape[1] else "full"
        pca = PCA(svd_solver=solver).fit(centred / self.scale_ * varies)
        reached = pca.explained_variance_ratio_.cumsum() >= self.variance - 1e-12
        self.n_components_ = min(int(reached.argmax()) + 1, self.max_components or len(reached))
        self.components_ = pca.components_[: self.n_components_] * varies
        self.explained_variance_ratio_ = pca.explained_variance_ratio_[: self.n_components_]
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The components' scores, ``(n_rows, n_components_)``."""
        check_is_fitted(self, "components_")
        table = check_table(self, X, reset=False, ensure_all_finite=False)
        return self._center_table(table) / self.scale_ @ self.components_.T

    def _center_table(self, table: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(table), table - self.mean_, 0.0)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
