"""scikit-learn's checks over the signal transformers, and the averaging classifier."""

import dataclasses

import numpy as np
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdx import CEEMDANFeatures, EMDTransformer, Machine
from skdx.classifiers import AveragingClassifier, ForestClassifier
from skdx.features import ModeFeatures, RSSDCYCBDFeatures, SpectrumFeatures, _base
from skdx.preprocessing import (
    CEEMDANTransformer,
    EEMDTransformer,
    ICEEMDANTransformer,
    VMDTransformer,
)
from skdx.windows import check_input

TOO_SHORT = dict.fromkeys(
    [
        "check_estimators_overwrite_params",
        "check_estimators_fit_returns_self",
        "check_readonly_memmap_input",
        "check_fit_idempotent",
        "check_fit_check_is_fitted",
        "check_n_features_in",
    ],
    "The check's rows have two values, and a window needs at least three samples.",
)


@parametrize_with_checks(
    [
        EMDTransformer(2),
        EEMDTransformer(2, n_trials=2),
        CEEMDANTransformer(2, n_trials=2),
        ICEEMDANTransformer(2, n_trials=2),
        VMDTransformer(2),
        CEEMDANFeatures(3, n_trials=2, fs=100),
        ModeFeatures(fs=100),
        SpectrumFeatures(8),
    ],
    expected_failed_checks=lambda estimator: TOO_SHORT,
    xfail_strict=True,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@parametrize_with_checks(
    [RSSDCYCBDFeatures(fs=100, rpm=600, machine=Machine("motor"))],
    expected_failed_checks=lambda estimator: TOO_SHORT,
    xfail_strict=True,
)
def test_scikit_learn_checks_with_repeated_samples(estimator, check, monkeypatch):
    """The checks' rows have under 128 values, so each valid row is repeated after validation."""

    def check_and_repeat(estimator, X, *, reset, min_length):
        windows = check_input(estimator, X, reset=reset)
        return dataclasses.replace(
            windows, signals=[np.resize(x, (1, min_length)) for x in windows.signals]
        )

    monkeypatch.setattr(_base, "check_input", check_and_repeat)
    check(estimator)


@parametrize_with_checks(
    [AveragingClassifier([("a", ForestClassifier(5)), ("b", ForestClassifier(3))])],
    expected_failed_checks=lambda estimator: {
        "check_classifiers_multilabel_output_format_predict_proba": "Unanimous trees give 0 or 1."
    },
)
def test_averaging_classifier_scikit_learn_checks(estimator, check):
    check(estimator)
