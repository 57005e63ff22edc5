import numpy as np
import pytest
from sklearn.base import clone

from skdx.baselines import ForestClassifier, forest
from skdx.classifiers import AveragingClassifier
from skdx.datasets import make_gearbox
from skdx.errors import InputError


@pytest.mark.parametrize("target", ["y", "faults"])
def test_probabilities_are_the_mean_of_the_members(target):
    labels = ["normal", "wear", "wear+inner_race"]
    data = make_gearbox(2, duration=0.3, labels=labels).windows(512)
    y = getattr(data, target)
    members = [(str(n), forest(random_state=n).set_params(clf__n_estimators=3)) for n in (0, 1)]
    fitted = [(name, clone(member).fit(data.X, y)) for name, member in members]
    first, second = (member.predict_proba(data.X) for _, member in fitted)
    assert (first != second).any()
    for average in (
        AveragingClassifier(members).fit(data.X, y, groups=data.groups),
        AveragingClassifier.from_fitted(fitted),
    ):
        np.testing.assert_allclose(average.predict_proba(data.X), (first + second) / 2)
        assert average.predict(data.X).shape == np.shape(y)
        assert average.score(data.X, y) > 0.8


def test_members_with_different_classes_are_refused():
    X = np.eye(2)
    members = [(y[1], ForestClassifier(2).fit(X, y)) for y in (["a", "b"], ["a", "c"])]
    with pytest.raises(InputError, match="same classes_"):
        AveragingClassifier.from_fitted(members)


def test_unknown_class_probability_of_a_member_is_kept():
    class Detector(ForestClassifier):
        def predict_unknown_proba(self, X):
            return X[:, 0]

    X, y = np.eye(2), ["a", "b"]
    members = [("forest", ForestClassifier(2)), ("detector", Detector(2))]
    for count, expected in (1, [0, 0]), (2, [1, 0]):
        average = AveragingClassifier(members[:count]).fit(X, y)
        assert average.predict_unknown_proba(X).tolist() == expected
