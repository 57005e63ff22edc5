"""The pipeline for speeds, specimens and machines that training did not include."""

from sklearn.pipeline import Pipeline

from skdx import classifiers, features
from skdx.machine import Machine


def order_aware(
    *,
    fs: float | None = None,
    rpm: float | None = None,
    machine: Machine | None = None,
    random_state: int | None = 0,
) -> Pipeline:
    """Features at the machine's own orders, and a classifier for unseen conditions.

    Its steps are ``features`` (`OrderFeatures`) and ``clf`` (`OrderClassifier`). Every row needs a
    sampling rate, a speed and a machine; these and its length may differ from those of training.

    Parameters
    ----------
    fs, rpm, machine : optional
        For rows of ``X`` that do not state their own.
    random_state : int or None
        Unused, as this recipe is deterministic; all recipes share one signature.

    Examples
    --------
    >>> list(order_aware().named_steps)
    ['features', 'clf']
    """
    transformer = features.OrderFeatures(fs=fs, rpm=rpm, machine=machine)
    return Pipeline(
        [
            ("features", transformer.set_output(transform="pandas")),
            ("clf", classifiers.OrderClassifier()),
        ]
    )
