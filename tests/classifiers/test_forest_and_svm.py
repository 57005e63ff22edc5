import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdx.baselines import ForestClassifier, SVMClassifier

CLASSIFIERS = [ForestClassifier(5), SVMClassifier(penalties=(10,), sharpness=(1,))]
X = np.random.default_rng(0).uniform(-1, 1, size=(400, 2))


def get_expected_failures(estimator):
    strict = "check_classifiers_multilabel_output_format_predict_proba"
    return (
        {strict: "unanimous trees give exactly 0 or 1"}
        if hasattr(estimator, "n_estimators")
        else {}
    )


@parametrize_with_checks(CLASSIFIERS, expected_failed_checks=get_expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.parametrize("names", [["a"], ["a", "b", "never", "always"]])
def test_each_fault_is_learnt_by_name(classifier, names):
    y = pd.DataFrame({"a": X[:, 0] > 0, "b": X[:, 1] > 0, "never": False, "always": True})[names]
    fitted = clone(classifier).fit(X[:300], y[:300])
    assert list(fitted.classes_) == names
    assert (fitted.predict(X[300:]) == y[300:]).all(axis=1).mean() > 0.9


def test_svm_selects_gamma_by_validation_score():
    stripes = np.sin(9 * X[:, 0]) > 0
    svm = SVMClassifier(sharpness=(0.01, 10)).fit(X[:300], stripes[:300])
    assert svm.gamma_ > 5
    assert svm.score(X[300:], stripes[300:]) > 0.8


def test_svm_does_not_train_on_validation_rows():
    y, mask = X[:, 0] > 0, np.arange(400) >= 300
    svm = CLASSIFIERS[1]
    fits = [clone(svm).fit(X, labels, validation=mask).predict_proba(X) for labels in (y, y ^ mask)]
    np.testing.assert_array_equal(*fits)


@pytest.mark.parametrize("seed", range(3))
def test_array_predictions_match_sklearn(seed):
    rng = np.random.default_rng(seed)
    # Rounding puts test values exactly on thresholds; the offset tests the kernel's accuracy.
    table, y = rng.normal(size=(60, 4)).round(1) + 1e4, rng.random((60, 3)) < 0.4
    test_table = rng.normal(size=(5000, 4)).round(2) + 1e4
    forest = RandomForestRegressor(9, max_features="sqrt", random_state=0).fit(table, y)
    actual = ForestClassifier(9).fit(table, y).predict_proba(test_table)
    np.testing.assert_allclose(actual, forest.predict(test_table), atol=1e-12)
    svm = clone(CLASSIFIERS[1]).fit(table, y)
    margins = SVC(C=10, gamma=svm.gamma_).fit(table, y[:, 2]).decision_function(test_table)
    np.testing.assert_allclose(svm.predict_proba(test_table)[:, 2], expit(margins), atol=1e-9)
