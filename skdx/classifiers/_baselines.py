"""The neural baselines. They train exactly as the two papers' classifiers do."""

from dataclasses import dataclass
from typing import ClassVar

from torch import nn

from skdx.classifiers._signal import SignalClassifier
from skdx.nn import CNN, ConvLSTM, FrameLSTM, ResNetRFA
from skdx.preprocessing.validation import require_integer


@dataclass(kw_only=True, repr=False, eq=False)
class CNNClassifier(SignalClassifier):
    """A plain convolutional network on signals.

    Neither paper specifies its CNN. This one has a first layer of 32 kernels of width 31 and stride
    4, then 64, 64 and 128 kernels of width 3, each batch-normalised, and a mean over time.
    Its parameters are those of `SignalClassifier` and `NeuralClassifier`.
    """

    def _module(self) -> nn.Module:
        return CNN(self.n_channels_in_, len(self.classes_), dropout=self.dropout)


@dataclass(kw_only=True, repr=False, eq=False)
class LSTMClassifier(SignalClassifier):
    """A plain LSTM on signals.

    It has the 128 units and the dense layers of Liu et al.'s network. Neither paper says more; this
    one reads 8 samples a step, and classifies the mean of its states.
    Its parameters are those of `SignalClassifier` and `NeuralClassifier`.
    """

    crop: int | None = 256

    def _module(self) -> nn.Module:
        return FrameLSTM(self.n_channels_in_, len(self.classes_), dropout=self.dropout)


@dataclass(kw_only=True, repr=False, eq=False)
class CNNLSTMClassifier(SignalClassifier):
    """`AttentionBiLSTMClassifier` without its attention, and with an LSTM of one direction.

    It takes that class's `pool`, and the parameters of `SignalClassifier` and `NeuralClassifier`.
    """

    pool: int = 32

    parameter_constraints: ClassVar = {"pool": require_integer(1)}

    def _module(self) -> nn.Module:
        return ConvLSTM(
            self.n_channels_in_,
            len(self.classes_),
            pool=self._limit_pool_size(self.pool),
            normalize=True,
            dropout=self.dropout,
        )


@dataclass(kw_only=True, repr=False, eq=False)
class ResNetRFAClassifier(SignalClassifier):
    """A residual network with receptive-field attention (RFAConv), on signals.

    Wu and Sun only name it. RFAConv was made for images; here it is one-dimensional and opens each
    of three residual blocks (32, 64 and 128 channels), after the first layer of `CNNClassifier`.
    Its parameters are those of `SignalClassifier` and `NeuralClassifier`.
    """

    def _module(self) -> nn.Module:
        return ResNetRFA(self.n_channels_in_, len(self.classes_), dropout=self.dropout)
