"""A support vector classifier whose fitted state is plain arrays."""

import itertools
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from skdx.classifiers._base import BaseClassifier
from skdx.metrics import scores
from skdx.model_selection import inner_split, split_by_mask
from skdx.preprocessing.validation import POSITIVE, Constraint, check_constraints, check_table

_POSITIVE_SEQUENCE = Constraint(
    "a non-empty list of positive numbers",
    lambda values: np.ndim(values) == 1 and len(values) and all(map(POSITIVE.is_satisfied, values)),
)
# The margin of an output that is constant in training.
_CONSTANT_MARGIN = 20.0
_BATCH_ROWS = 512


class SVMClassifier(BaseClassifier):
    """One RBF support vector machine for each class or fault, against the rest.

    It selects its penalty and kernel width by macro-F1 on held-out rows, as the networks select
    their epoch. Its probabilities are a softmax or sigmoid of the margins, and are not calibrated.

    Parameters
    ----------
    penalties : sequence of float
        Values of C to try. The earlier value wins a tie.
    sharpness : sequence of float
        Values of gamma to try, as multiples of one over the features' total variance.
    random_state : int or None
        Seeds the inner split.

    Attributes
    ----------
    penalty_, gamma_ : float
    support_vectors_ : array (n_vectors, n_features)
    dual_coef_ : array (n_vectors, n_classes)
    intercept_ : array (n_classes,)
    """

    __metadata_request__fit: ClassVar = {"groups": True}
    parameter_constraints: ClassVar = {
        "penalties": _POSITIVE_SEQUENCE,
        "sharpness": _POSITIVE_SEQUENCE,
    }
    stored_attributes: ClassVar = {
        "penalty_": "penalty_",
        "gamma_": "gamma_",
        "support_vectors_": "support_vectors_",
        "dual_coef_": "dual_coef_",
        "intercept_": "intercept_",
    }

    def __init__(
        self,
        *,
        penalties: Sequence[float] = (10.0, 100.0, 1.0),
        sharpness: Sequence[float] = (1.0, 0.3, 3.0, 0.1),
        random_state: int | None = 0,
    ) -> None:
        self.penalties = penalties
        self.sharpness = sharpness
        self.random_state = random_state

    def fit(
        self, X: Any, y: ArrayLike, groups: ArrayLike | None = None, validation: Any = None
    ) -> Self:
        """Select C and gamma, and fit.

        The rows of the Boolean mask `validation` serve only for the selection. Without it, the
        selection uses an inner split by `groups`, and the final fit uses all rows.
        """
        check_constraints(self)
        table = check_table(self, X, reset=True)
        codes = self._fit_target(y, len(table)).astype(int)
        if validation is None:
            train, held_out = inner_split(codes, groups, random_state=self.random_state)
            final_rows = np.arange(len(codes))
        else:
            train, held_out = split_by_mask(validation, len(codes))
            final_rows = train
        gammas = np.array(self.sharpness) / (table[train].var(axis=0).sum() or 1)
        candidates = list(itertools.product(self.penalties, gammas.tolist()))

        def score_candidate(candidate: tuple[float, float]) -> float:
            self._fit_outputs(table[train], codes[train], *candidate)
            predicted = self._select_codes(self._compute_probabilities(table[held_out]))
            return scores(codes[held_out], predicted)["macro_f1"]

        best = max(candidates, key=score_candidate) if len(held_out) else candidates[0]
        self._fit_outputs(table[final_rows], codes[final_rows], *best)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities ``(n_windows, n_classes)``; for an indicator, one per fault."""
        check_is_fitted(self, "dual_coef_")
        return self._compute_probabilities(check_table(self, X, reset=False))

    def _fit_outputs(self, table: np.ndarray, codes: np.ndarray, C: float, gamma: float) -> None:
        indicator = self._binarize_codes(codes)
        coefficients = np.zeros(indicator.shape)
        self.intercept_ = _CONSTANT_MARGIN * (2 * indicator[0] - 1)
        for output in np.flatnonzero(np.ptp(indicator, axis=0)):
            svc = SVC(C=C, gamma=gamma).fit(table, indicator[:, output])
            coefficients[svc.support_, output] = svc.dual_coef_[0]
            self.intercept_[output] = svc.intercept_[0]
        is_support = coefficients.any(axis=1)
        self.support_vectors_, self.dual_coef_ = table[is_support], coefficients[is_support]
        self.penalty_, self.gamma_ = C, gamma

    def _compute_probabilities(self, table: np.ndarray) -> np.ndarray:
        margins = np.tile(self.intercept_, (len(table), 1))
        if len(self.support_vectors_):
            # Centring keeps the expanded squared distance accurate for features with an offset.
            mean = self.support_vectors_.mean(axis=0)
            vectors = self.support_vectors_ - mean
            for rows in gen_batches(len(table), _BATCH_ROWS):
                kernel = rbf_kernel(table[rows] - mean, vectors, gamma=self.gamma_)
                margins[rows] += kernel @ self.dual_coef_
        return expit(margins) if self.multilabel_ else softmax(margins, axis=1)
