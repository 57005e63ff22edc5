"""The baselines as Pipelines.

Each takes ``fs``, ``rpm``, ``machine`` and ``random_state`` as the recipes do, ends in a step
``clf``, and fits labels or an indicator of faults. A network that a paper compares with its own
gets that model's preprocessing and trains with the same code.
"""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skdx import classifiers, preprocessing, recipes
from skdx.classifiers import ForestClassifier, SVMClassifier
from skdx.features import RSSDCYCBDFeatures, SpectrumFeatures
from skdx.machine import Machine


def forest(
    *,
    fs: float | None = None,
    rpm: float | None = None,
    machine: Machine | None = None,
    random_state: int | None = 0,
) -> Pipeline:
    """300 trees on `SpectrumFeatures`. Steps: ``features``, ``clf``."""
    classifier = ForestClassifier(random_state=random_state)
    return Pipeline([("features", SpectrumFeatures(fs=fs)), ("clf", classifier)])


def svm(
    *,
    fs: float | None = None,
    rpm: float | None = None,
    machine: Machine | None = None,
    random_state: int | None = 0,
) -> Pipeline:
    """`SVMClassifier` on the ``features`` and ``pca`` of `skdx.recipes.ceemdan_dual_attention`."""
    shared = recipes.ceemdan_dual_attention(fs=fs, rpm=rpm, machine=machine).steps[:-1]
    return Pipeline([*shared, ("clf", SVMClassifier(random_state=random_state))])


def rssd_cycbd(
    *,
    fs: float | None = None,
    rpm: float | None = None,
    machine: Machine | None = None,
    random_state: int | None = 0,
) -> Pipeline:
    """`SVMClassifier` on `RSSDCYCBDFeatures`. Steps: ``features``, ``scale``, ``clf``."""
    return Pipeline(
        [
            ("features", RSSDCYCBDFeatures(fs=fs, rpm=rpm, machine=machine)),
            ("scale", StandardScaler()),
            ("clf", SVMClassifier(random_state=random_state)),
        ]
    )


def cnn(
    *,
    fs: float | None = None,
    rpm: float | None = None,
    machine: Machine | None = None,
    random_state: int | None = 0,
) -> Pipeline:
    """A convolutional network on the signal. Steps: ``outliers``, ``scale``, ``clf``."""
    return _build_signal_pipeline(classifiers.CNNClassifier(random_state=random_state))


def lstm(
    *,
    fs: float | None = None,
    rpm: float | None = None,
    machine: Machine | None = None,
    random_state: int | None = 0,
) -> Pipeline:
    """An LSTM on the signal. Steps: ``outliers``, ``scale``, ``clf``."""
    return _build_signal_pipeline(classifiers.LSTMClassifier(random_state=random_state))


def resnet_rfa(
    *,
    fs: float | None = None,
    rpm: float | None = None,
    machine: Machine | None = None,
    random_state: int | None = 0,
) -> Pipeline:
    """A ResNet with receptive-field attention. Steps: ``outliers``, ``scale``, ``clf``."""
    return _build_signal_pipeline(classifiers.ResNetRFAClassifier(random_state=random_state))


def emd_cnn_lstm(
    *,
    fs: float | None = None,
    rpm: float | None = None,
    machine: Machine | None = None,
    random_state: int | None = 0,
) -> Pipeline:
    """`skdx.recipes.emd_attention` with no attention and an LSTM of one direction."""
    classifier = classifiers.CNNLSTMClassifier(random_state=random_state)
    return recipes.emd_attention().set_params(clf=classifier)


def vmd_cnn(
    *,
    fs: float | None = None,
    rpm: float | None = None,
    machine: Machine | None = None,
    random_state: int | None = 0,
) -> Pipeline:
    """The network of `cnn` on six variational modes, from a step ``vmd``.

    Wu and Sun only name it. Six is the smaller count that Liu et al. try.
    """
    modes = ("vmd", preprocessing.VMDTransformer(n_modes=6))
    return _build_signal_pipeline(classifiers.CNNClassifier(random_state=random_state), modes)


def _build_signal_pipeline(classifier: Any, *steps: tuple[str, Any]) -> Pipeline:
    cleaning = recipes.emd_attention().steps[:2]
    return Pipeline([*cleaning, *steps, ("clf", classifier)])
