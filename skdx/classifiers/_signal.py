"""The base of the neural classifiers that read signals."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils import Tags
from torch import Tensor

from skdx.classifiers._neural import NeuralClassifier, Signals
from skdx.preprocessing import compute_channel_moments
from skdx.preprocessing.validation import BOOLEAN, require_integer
from skdx.windows import check_input

_MIN_SIGNAL_LENGTH = 128
_MIN_LSTM_STEPS = 8


@dataclass(kw_only=True, repr=False, eq=False)
class SignalClassifier(NeuralClassifier):
    """A network that trains on random crops and predicts from the mean logits of all segments.

    So a training step costs the same for any window length, and every shift of a signal is a new
    example. Each channel is standardised by its mean and deviation over the training rows.

    Rows of under 128 values are treated as features, whose positions matter. They are neither
    shifted nor made `invariant`.

    Parameters
    ----------
    crop : int or None
        Samples that the network sees at once, but at most three quarters of a window, so that crops
        can shift. None is the whole window.
    invariant : bool
        Remove what distinguishes recordings of one class: each crop's mean is subtracted, and in
        training it gets a random gain (about ±15%) and a random, smooth phase response.
    """

    crop: int | None = 512
    invariant: bool = True

    parameter_constraints: ClassVar = {
        "crop": require_integer(1).allow_none(),
        "invariant": BOOLEAN,
    }

    def _check_signals(self, X: Any, *, reset: bool) -> Signals:
        min_length = 1 if reset else self.segment_length_
        windows = check_input(self, X, reset=reset, min_length=min_length)
        if reset:
            length = int(windows.lengths.min())
            if self.crop is not None and length >= _MIN_SIGNAL_LENGTH:
                length = min(int(self.crop), length * 3 // 4)
            self.segment_length_: int = length
        else:
            # The network counts samples, so another sampling rate would shift every frequency.
            windows.check_sampling_rate(self.fs_in_)
        return windows.signals

    def _compute_moments(self, signals: Signals) -> tuple[np.ndarray, np.ndarray]:
        mean, deviation = compute_channel_moments(signals)
        return mean[:, None], deviation[:, None]

    def _is_faster_on_cuda(self) -> bool:
        return self.n_features_in_ >= _MIN_SIGNAL_LENGTH

    def _is_invariant(self) -> bool:
        return self.invariant and self.n_features_in_ >= _MIN_SIGNAL_LENGTH

    def _limit_pool_size(self, pool: int) -> int:
        return max(1, min(int(pool), self.segment_length_ // _MIN_LSTM_STEPS))

    def _summarize_output(self, output: Tensor) -> Tensor:
        return torch.cat(torch.std_mean(output, 2, correction=0), 1) if output.ndim == 3 else output

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
