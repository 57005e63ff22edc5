"""The baseline networks of the two papers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from skdx.nn._layers import ConvBlock, initialize_forget_bias


class _GlobalAverageNetwork(nn.Module):
    """Convolutional layers, their mean over time, dropout and logits."""

    def __init__(
        self, layers: Sequence[nn.Module], width: int, n_outputs: int, dropout: float
    ) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(*layers)
        self.output = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, n_outputs))

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        local = self.convolutions(x)
        return {"convolution": local, "logits": self.output(local.mean(2))}


class CNN(_GlobalAverageNetwork):
    """A wide, strided convolution and three narrow ones, averaged over time."""

    def __init__(self, n_channels: int, n_outputs: int, *, dropout: float = 0.2) -> None:
        layers = [
            ConvBlock(n_channels, 32, 31, stride=4, pool=2),
            ConvBlock(32, 64, 3, pool=2),
            ConvBlock(64, 64, 3, pool=2),
            ConvBlock(64, 128, 3),
        ]
        super().__init__(layers, 128, n_outputs, dropout)


class FrameLSTM(nn.Module):
    """An LSTM of 128 units that reads `frame` samples a step, a tanh layer of 32, and logits."""

    def __init__(
        self, n_channels: int, n_outputs: int, *, frame: int = 8, dropout: float = 0.2
    ) -> None:
        super().__init__()
        self.frame = frame
        self.lstm = nn.LSTM(n_channels * frame, 128)
        initialize_forget_bias(self.lstm)
        self.output = nn.Sequential(
            nn.BatchNorm1d(128, affine=False),
            nn.Dropout(dropout),
            nn.Linear(128, 32),
            nn.Tanh(),
            nn.Linear(32, n_outputs),
        )

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        frames = F.pad(x, (-x.shape[2] % self.frame, 0)).unflatten(2, (-1, self.frame))
        state = self.lstm(frames.permute(2, 0, 1, 3).flatten(2))[0].mean(0)
        return {"lstm": state, "logits": self.output(state)}


class RFAConv(nn.Module):
    """Receptive-field attention convolution of width 3.

    Each channel is expanded into one feature per position of the receptive field. A softmax over
    those positions, computed from the field's mean, weights them before they are combined. So the
    effective kernel differs from one field to the next.
    """

    def __init__(self, n_in: int, n_out: int, stride: int = 1) -> None:
        super().__init__()
        self.field_mean = nn.AvgPool1d(3, stride, padding=1)
        self.score = nn.Parameter(torch.empty(n_in, 3, 1).uniform_(-1, 1))
        self.expand = nn.Sequential(
            nn.Conv1d(n_in, 3 * n_in, 3, stride, padding=1, groups=n_in, bias=False),
            nn.BatchNorm1d(3 * n_in),
            nn.ReLU(),
        )
        self.combine = ConvBlock(3 * n_in, n_out, 1)

    def forward(self, x: Tensor) -> Tensor:
        weights = (self.field_mean(x)[:, :, None] * self.score).softmax(2)
        return self.combine(self.expand(x) * weights.flatten(1, 2))


class _ResidualBlock(nn.Module):
    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            RFAConv(n_in, n_out, stride=2), ConvBlock(n_out, n_out, 3, linear=True)
        )
        self.shortcut = ConvBlock(n_in, n_out, 1, stride=2, linear=True)

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


class ResNetRFA(_GlobalAverageNetwork):
    """A strided stem and three residual blocks, each opening with a receptive-field attention."""

    def __init__(self, n_channels: int, n_outputs: int, *, dropout: float = 0.2) -> None:
        layers = [
            ConvBlock(n_channels, 32, 31, stride=4, pool=2),
            _ResidualBlock(32, 32),
            _ResidualBlock(32, 64),
            _ResidualBlock(64, 128),
        ]
        super().__init__(layers, 128, n_outputs, dropout)
