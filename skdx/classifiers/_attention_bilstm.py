"""Liu, Chen and Wang's classifier."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import nn

from skdx.classifiers._signal import SignalClassifier
from skdx.dsp import compute_frame_starts
from skdx.errors import InputError
from skdx.nn import N_HEADS, AttentionBiLSTM
from skdx.preprocessing.validation import BOOLEAN, NON_NEGATIVE, require_integer

_COMPACT_SIZES = {"width": 32, "n_kernels": 64, "n_units": 32}


@dataclass(kw_only=True, repr=False, eq=False)
class AttentionBiLSTMClassifier(SignalClassifier):
    """Self-attention, convolution and BiLSTM on signals, after Liu, Chen and Wang (2025).

    Four attention heads with 256 keys in all feed 128 kernels of width 3, a max-pool, a BiLSTM of
    128 units a direction, dropout, a tanh layer of 32, and a softmax (or a sigmoid per fault).
    It trains on random crops, and predicts from the mean logits of a window's segments.

    The defaults depart from the paper (doi:10.1155/vib/4915807) in the parameters below and in
    the learning rate; `paper` gives its settings. The training parameters and fitted attributes are
    those of `NeuralClassifier`.

    Parameters
    ----------
    crop, invariant
        See `SignalClassifier`.
    span : int or None
        A sample attends to its own block of this many. None is the whole crop, at a cost that grows
        with the square of its length.
    pool : int
        Size of the max-pool, reduced where a short crop would leave the BiLSTM under 8 steps.
    normalize : bool
        Batch-normalise the BiLSTM's input and output.
    residual : bool
        Whether each head adds the input, through a learnt filter of 31 taps, to what it attends to.
        Without it, uniform attention averages out the waveform, and kernels of width 3 cannot
        resolve close frequencies.
    l2 : float
        Weight of the squared kernels of the convolution and the tanh layer in the loss.
    compact : bool
        Use 32 keys, 64 kernels and 32 units: less than a tenth of the parameters.

    Examples
    --------
    >>> time = np.arange(64) + np.arange(40)[:, None]
    >>> X, y = np.sin([*(0.3 * time), *(1.5 * time)]), np.repeat(["slow", "fast"], 40)
    >>> model = AttentionBiLSTMClassifier(compact=True, max_epochs=2, refit_epochs=0).fit(X, y)
    >>> model.predict(X[[0, -1]]).tolist()
    ['slow', 'fast']
    """

    span: int | None = 64
    pool: int = 32
    normalize: bool = True
    residual: bool = True
    l2: float = 0.0
    compact: bool = False

    parameter_constraints: ClassVar = {
        "span": require_integer(1).allow_none(),
        "pool": require_integer(1),
        "normalize": BOOLEAN,
        "residual": BOOLEAN,
        "l2": NON_NEGATIVE,
        "compact": BOOLEAN,
    }

    @classmethod
    def paper(cls, **overrides: Any) -> Self:
        """The paper's settings. It gives no window length, so crops have 128 samples."""
        settings: dict[str, Any] = {
            "crop": 128,
            "invariant": False,
            "span": None,
            "pool": 1,
            "normalize": False,
            "residual": False,
            "l2": 0.1,
            "learning_rate": 1e-4,
            "schedule": "step",
            "weight_decay": 0.0,
            "max_epochs": 100,
            "patience": 10,
            "refit_epochs": 0,
        }
        return cls(**settings | overrides)

    @torch.no_grad()
    def attention_weights(self, X: Any) -> dict[str, np.ndarray]:
        """Return the attention weight of each sample, for ``"head 1"`` to ``"head 4"``.

        Each is ``(n_windows, n_times)``, and a row sums to one. The windows must be equally long.
        """
        check_is_fitted(self)
        signals = self._check_signals(X, reset=False)
        if len({signal.shape for signal in signals}) > 1:
            raise InputError(
                "The windows differ in length; pass windows of one length.", parameter="X"
            )
        module, segments = (
            cast(AttentionBiLSTM, self._get_trained_module()),
            self._build_segments(signals),
        )
        device = module.conv.weight.device
        weights = np.zeros((len(signals), N_HEADS, signals[0].shape[1]), dtype=np.float32)
        for row, received in enumerate(weights):
            parts = [
                module.sum_attention_weights(x.to(device))
                for x, _ in segments.tile_rows(np.array([row]))
            ]
            starts = compute_frame_starts(signals[row].shape[1], segments.length)
            for start, part in zip(starts, torch.cat(parts).cpu().numpy(), strict=True):
                received[:, start : start + segments.length] = part
        weights /= weights.sum(axis=2, keepdims=True)
        return {f"head {head + 1}": weights[:, head] for head in range(N_HEADS)}

    def _module(self) -> nn.Module:
        return AttentionBiLSTM(
            self.n_channels_in_,
            len(self.classes_),
            residual=self.residual,
            span=self.span,
            pool=self._limit_pool_size(self.pool),
            normalize=self.normalize,
            dropout=self.dropout,
            l2=self.l2,
            **(_COMPACT_SIZES if self.compact else {}),
        )
