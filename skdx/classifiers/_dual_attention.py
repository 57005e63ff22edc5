"""Wu and Sun's classifier."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self, get_args

import numpy as np
from torch import nn

from skdx.classifiers._neural import NeuralClassifier, Signals
from skdx.errors import InputError
from skdx.nn import Contrast, DualAttentionNetwork, HybridLoss, compound_classes
from skdx.preprocessing.validation import BOOLEAN, FINITE, NON_NEGATIVE, check_table, require_option

# Features whose deviations differ by more than this have different units, and become z-scores.
_MAX_SCALE_RATIO = 100


@dataclass(kw_only=True, repr=False, eq=False)
class DualAttentionClassifier(NeuralClassifier):
    """A dual-attention, multi-scale BiLSTM on feature vectors, after Wu and Sun (2026).

    A row of features is read as a sequence by convolutions of width 7, 5 and 3,
    squeeze-and-excitation, a two-layer BiLSTM, a general and a compound-fault attention, and three
    dense layers. The loss is ``cross-entropy + alpha * contrast + beta * entropy``, as
    `skdx.nn.HybridLoss` defines it. 1-D labels get a softmax and no contrast.

    The paper gives no layer sizes. The defaults depart from it in `shortcut`, `input_noise` and
    the optimiser's settings; `paper` gives its own. The training parameters and fitted attributes
    are those of `NeuralClassifier`.

    Parameters
    ----------
    alpha : float
        Weight of the contrast, which needs two compound classes or more.
    beta : float
        Weight of each attention's entropy. Positive values focus the attention, negative ones
        spread it.
    margin : float
    contrast : {"same_output", "own_output"}
        Whether two compound classes are compared at the same logit, or each at its own.
    attention : bool
        False replaces both attentions by a mean, for ablation.
    shortcut : bool
        Whether the first dense layer also reads the features themselves. Convolution and pooling
        lose each value's feature index.
    input_noise : float
        Deviation of the noise added in training, against features whose mean variance is one.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 4))
    >>> model = DualAttentionClassifier(max_epochs=8, refit_epochs=0).fit(X, X[:, :2] > 0)
    >>> model.predict([[2, -2, 0, 0], [2, 2, 0, 0]]).tolist()
    [[1, 0], [1, 1]]
    """

    alpha: float = 0.15
    beta: float = 0.02
    margin: float = 0.6
    contrast: Contrast = "same_output"
    attention: bool = True
    shortcut: bool = True
    input_noise: float = 0.5
    weight_decay: float = 0.5

    parameter_constraints: ClassVar = {
        "alpha": NON_NEGATIVE,
        "beta": FINITE,
        "margin": NON_NEGATIVE,
        "contrast": require_option(*get_args(Contrast)),
        "attention": BOOLEAN,
        "shortcut": BOOLEAN,
        "input_noise": NON_NEGATIVE,
    }

    @classmethod
    def paper(cls, **overrides: Any) -> Self:
        """The paper's settings, with the literal reading of its contrast."""
        settings: dict[str, Any] = {
            "contrast": "own_output",
            "shortcut": False,
            "input_noise": 0.0,
            "learning_rate": 3e-4,
            "schedule": "constant",
            "weight_decay": 5e-5,
            "clip_norm": None,
            "max_epochs": 100,
            "patience": 15,
            "refit_epochs": 0,
        }
        return cls(**settings | overrides)

    def attention_weights(self, X: Any) -> dict[str, np.ndarray]:
        """The ``"general"`` and ``"compound"`` weights ``(n_rows, n_steps)``; a row sums to one.

        A step stands for eight consecutive features.
        """
        if not self.attention:
            raise InputError(
                "This network has no attention weights; fit it with attention=True.",
                parameter="attention",
            )
        weights = self._pool_outputs(X, lambda x, layers: {"both": layers["weights"].flatten(1)})
        general, compound = np.split(weights["both"].numpy(), 2, axis=1)
        return {"general": general, "compound": compound}

    def _check_signals(self, X: Any, *, reset: bool) -> Signals:
        table = check_table(self, X, reset=reset)
        if reset:
            self.segment_length_ = table.shape[1]
        return table[:, None]

    def _compute_moments(self, signals: Signals) -> tuple[np.ndarray, np.ndarray]:
        table = np.asarray(signals)
        scale = table.std(axis=0) * (np.ptp(table, axis=0) > 0)
        varying = scale[scale > 0]
        if len(varying) and varying.max() < _MAX_SCALE_RATIO * varying.min():
            # Whitening principal components fully would give the last, mostly noise, the variance
            # of the first. The square root whitens them partially.
            scale = np.sqrt(scale * varying.mean())
        return table.mean(axis=0), scale

    def _module(self) -> nn.Module:
        return DualAttentionNetwork(
            self.n_features_in_,
            len(self.classes_),
            attention=self.attention,
            shortcut=self.shortcut,
            input_noise=self.input_noise,
            dropout=self.dropout,
        )

    def _build_criterion(self, codes: np.ndarray) -> nn.Module:
        return HybridLoss(
            compound_classes(codes) if self.multilabel_ else np.empty((0, 0)),
            alpha=self.alpha,
            beta=self.beta,
            margin=self.margin,
            contrast=self.contrast,
        )
