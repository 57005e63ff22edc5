"""Inspect and call a fitted Pipeline, whatever library its steps come from."""

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.pipeline import FeatureUnion, Pipeline

from skdx.inference._card import ModelCard


def get_steps(estimator: Any) -> list[Any]:
    """Return the estimators that a Pipeline runs, through nesting, ensembles and searches."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if isinstance(estimator, Pipeline | FeatureUnion):
        members = estimator.steps if isinstance(estimator, Pipeline) else estimator.transformer_list
        return [step for _, member in members for step in get_steps(member)]
    if estimator in (None, "passthrough", "drop"):
        return []
    pipelines = [m for m in getattr(estimator, "estimators_", ()) if isinstance(m, Pipeline)]
    return [*(step for member in pipelines for step in get_steps(member)), estimator]


def predict_windows(pipeline: Any, card: ModelCard, X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return each window's probability of each label, and of belonging to no training class."""
    unknown = np.zeros(len(X))
    if card.outlier_scale is not None:
        anomaly = expit(-pipeline.decision_function(X) / card.outlier_scale)
        return np.column_stack([1 - anomaly, anomaly]), unknown
    if card.votes:
        predictions = np.asarray(pipeline.predict(X))
        if card.one_class:
            predictions = np.column_stack([predictions > 0, predictions < 0])
        elif not card.multilabel:
            predictions = predictions.astype(str)[:, np.newaxis] == np.array(card.labels)
        return predictions.astype(float), unknown

    classifier = getattr(pipeline, "best_estimator_", pipeline)
    if type(classifier) is Pipeline:
        # Transform once for all the calls below. A slice would refuse a stateless last transformer.
        *transformers, classifier = (step for _, step in classifier.steps)
        for step in transformers:
            X = X if step in (None, "passthrough") else step.transform(X)
    if hasattr(classifier, "predict_unknown_proba"):
        unknown = classifier.predict_unknown_proba(X)
    probabilities = classifier.predict_proba(X)
    if isinstance(probabilities, list):  # scikit-learn gives one table for each output
        tables = zip(probabilities, get_steps(classifier)[-1].classes_, strict=True)
        probabilities = np.column_stack([table @ classes for table, classes in tables])
    probabilities = np.array(probabilities, dtype=float)
    if card.multilabel and (is_tie := probabilities == 0.5).any():
        # Classifiers differ in how they break a tie, and the diagnosis must follow `predict`.
        probabilities[is_tie & (np.asarray(classifier.predict(X)) == 0)] = np.nextafter(0.5, 0)
    return probabilities, unknown
