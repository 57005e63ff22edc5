"""An average of several classifiers' probabilities."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from skdx.classifiers._base import BaseClassifier
from skdx.errors import InputError


class AveragingClassifier(BaseClassifier):
    """The mean probabilities of several classifiers, for labels or an indicator of faults.

    scikit-learn's `VotingClassifier` takes no indicator.

    Parameters
    ----------
    estimators : list of (str, estimator)
        skdx classifiers, or Pipelines that end in one. Each receives the whole of ``X``.

    Attributes
    ----------
    estimators_ : list
        The fitted members.
    classes_ : array
        The labels, or the faults' names if `multilabel_`.
    multilabel_ : bool
    """

    stored_attributes: ClassVar = {"estimators_": "estimators_"}
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(self, estimators: Sequence[tuple[str, Any]]) -> None:
        self.estimators = estimators

    @classmethod
    def from_fitted(cls, estimators: Sequence[tuple[str, Any]]) -> Self:
        """Average members that are already fitted on the same classes."""
        average = cls([(name, clone(member)) for name, member in estimators])
        return average._set_members([member for _, member in estimators])

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit a clone of each member; `groups` goes to each classifier that takes it."""
        members = [clone(member) for _, member in self.estimators]
        for member in members:
            # The steps are called directly, so this works with and without metadata routing.
            has_transformers = isinstance(member, Pipeline) and len(member) > 1
            features = member[:-1].fit_transform(X, y) if has_transformers else X
            classifier = _list_steps(member)[-1]
            options = {"groups": groups} if has_fit_parameter(classifier, "groups") else {}
            classifier.fit(features, y, **options)
        return self._set_members(members)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities ``(n_windows, n_classes)``; for an indicator, one per fault."""
        check_is_fitted(self)
        probabilities = [member.predict_proba(X) for member in self.estimators_]
        return np.mean(probabilities, axis=0, dtype=float)

    def predict_unknown_proba(self, X: Any) -> np.ndarray:
        """Return the probability that each window belongs to no training class.

        It is the highest among the members that estimate one, and 0 if none does.
        """
        check_is_fitted(self)
        probabilities = np.zeros(len(X))
        for member in self.estimators_:
            *transformers, classifier = _list_steps(member)
            if hasattr(classifier, "predict_unknown_proba"):
                features = member[:-1].transform(X) if transformers else X
                probabilities = np.maximum(
                    probabilities, classifier.predict_unknown_proba(features)
                )
        return probabilities

    @property
    def order_based(self) -> bool:
        """Whether every member works in shaft orders, and so accepts untrained speeds."""
        return all(
            any(getattr(step, "order_based", False) for step in _list_steps(member))
            for _, member in self.estimators
        )

    def _set_members(self, members: list[Any]) -> Self:
        classifiers = [_list_steps(member)[-1] for member in members]
        if len({tuple(classifier.classes_) for classifier in classifiers}) != 1:
            raise InputError(
                "estimators must hold at least one member, and all must have the same classes_.",
                parameter="estimators",
            )
        self.estimators_ = members
        self.classes_ = classifiers[0].classes_
        self.multilabel_ = getattr(classifiers[0], "multilabel_", False)
        for name in "n_features_in_", "feature_names_in_":
            if hasattr(members[0], name):
                setattr(self, name, getattr(members[0], name))
        return self


def _list_steps(member: Any) -> list[Any]:
    return [step for _, step in member.steps] if isinstance(member, Pipeline) else [member]
