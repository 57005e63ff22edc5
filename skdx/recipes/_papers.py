"""The two papers' pipelines."""

from os import PathLike

from sklearn.pipeline import Pipeline

from skdx import classifiers, features, preprocessing
from skdx.machine import Machine


def emd_attention(
    *,
    fs: float | None = None,
    rpm: float | None = None,
    machine: Machine | None = None,
    random_state: int | None = 0,
    compact: bool = False,
    paper: bool = False,
    n_jobs: int | None = None,
) -> Pipeline:
    """Liu, Chen and Wang's model: clean, scale, three EMD bands, attention and BiLSTM.

    Its steps are ``outliers``, ``scale``, ``emd`` and ``clf``.

    Parameters
    ----------
    fs, rpm, machine : optional
        Accepted so that all recipes share one signature. This one learns from the samples alone.
    random_state : int or None
    compact : bool
        Use a network with less than a tenth of the parameters.
    paper : bool
        Train with `AttentionBiLSTMClassifier.paper` in place of the defaults.
    n_jobs : int, optional
        Threads for the decomposition.

    Examples
    --------
    >>> list(emd_attention().named_steps)
    ['outliers', 'scale', 'emd', 'clf']
    """
    network = classifiers.AttentionBiLSTMClassifier
    return Pipeline(
        [
            ("outliers", preprocessing.OutlierFilter()),
            ("scale", preprocessing.SignalMinMaxScaler()),
            ("emd", preprocessing.EMDTransformer(n_imfs=10, bands=True, n_jobs=n_jobs)),
            (
                "clf",
                (network.paper if paper else network)(compact=compact, random_state=random_state),
            ),
        ]
    )


def ceemdan_dual_attention(
    *,
    fs: float | None = None,
    rpm: float | None = None,
    machine: Machine | None = None,
    random_state: int | None = 0,
    paper: bool = False,
    cache: str | PathLike[str] | None = None,
    n_jobs: int | None = None,
) -> Pipeline:
    """Wu and Sun's model: CEEMDAN features, adaptive PCA, dual attention.

    Its steps are ``features``, ``pca`` and ``clf``. By default, log spectra are added to the
    paper's 75 features of a channel, and the decomposition has 20 trials of 5 sifts a mode.

    Parameters
    ----------
    fs, rpm, machine : optional
        For rows of ``X`` that do not state their own.
    random_state : int or None
        Seeds the network. The decomposition keeps its own seed, so that repeats share a cache.
    paper : bool
        Use only the 75 features, the full decomposition and `DualAttentionClassifier.paper`.
    cache : path, optional
        Directory in which each window's features are kept.
    n_jobs : int, optional
        Threads for the decomposition.

    Examples
    --------
    >>> list(ceemdan_dual_attention().named_steps)
    ['features', 'pca', 'clf']
    """
    extractor = features.CEEMDANFeatures(
        fs=fs, rpm=rpm, machine=machine, cache=cache, n_jobs=n_jobs
    )
    pca = preprocessing.AdaptivePCA()
    if paper:
        network = classifiers.DualAttentionClassifier.paper(random_state=random_state)
    else:
        extractor.set_params(spectra=True, n_imfs=4, n_trials=20, n_sifts=5)
        # The cost of a training step grows with the number of components.
        pca.set_params(max_components=96)
        network = classifiers.DualAttentionClassifier(
            input_noise=1.0, max_epochs=16, refit_epochs=6, random_state=random_state
        )
    return Pipeline([("features", extractor), ("pca", pca), ("clf", network)])
