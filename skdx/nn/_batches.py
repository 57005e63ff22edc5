"""Batches of equally long segments, sliced from signals of any length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from skorch.dataset import Dataset
from torch import Tensor

# Samples in an evaluation batch: enough to amortise the call overhead, and within the CPU cache.
_EVALUATION_SAMPLES = 2**14
_PHASE_KNOTS = 8
_LOG_GAIN_STD = 0.15


class Segments:
    """Float32 signals ``(n_channels, n_times)``, from which segments of `length` are sliced.

    If `invariant`, each segment's mean is removed, and training crops get a random gain and phase.
    """

    def __init__(self, signals: Sequence[np.ndarray], length: int, invariant: bool = False) -> None:
        lengths = np.array([signal.shape[1] for signal in signals])
        self.length, self.invariant = length, invariant
        self.offsets = lengths.cumsum() - lengths
        self.max_starts = lengths - length
        self.counts = -(-lengths // length)
        joined = torch.from_numpy(np.concatenate(signals, axis=1))
        self._views = joined.unfold(1, length, 1).transpose(0, 1)

    def slice_rows(self, rows: np.ndarray, positions: np.ndarray) -> Tensor:
        """One segment of each row, at `positions` from 0 (its start) to 1 (its end)."""
        starts = self.offsets[rows] + np.rint(positions * self.max_starts[rows]).astype(int)
        x = self._views[torch.from_numpy(starts)].contiguous()
        return x - x.mean(2, keepdim=True) if self.invariant else x

    def tile_rows(
        self, rows: np.ndarray, max_count: int | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Batches of evenly spaced segments that cover `rows`, or at most `max_count` of each row.

        Each segment comes with its row's index in `rows`.
        """
        counts = self.counts[rows].clip(max=max_count)
        indices = np.repeat(np.arange(len(rows)), counts)
        ranks = np.arange(len(indices)) - (counts.cumsum() - counts)[indices]
        positions = ranks / np.maximum(counts - 1, 1)[indices]
        size = max(1, _EVALUATION_SAMPLES // self.length)
        for start in range(0, len(indices), size):
            batch = slice(start, start + size)
            yield (
                self.slice_rows(rows[indices[batch]], positions[batch]),
                torch.from_numpy(indices[batch]),
            )


@dataclass
class SegmentDataset(Dataset):
    """Some rows of `segments`; `targets` covers all rows. skorch's scorers read `X` and `y`."""

    segments: Segments
    targets: Tensor
    rows: np.ndarray

    @property
    def X(self) -> SegmentDataset:
        return self

    @property
    def y(self) -> Tensor:
        return self.targets[torch.tensor(self.rows)]

    def __len__(self) -> int:
        return len(self.rows)


@dataclass
class RandomCrops:
    """Full batches of shuffled rows, each cropped at a random position; at least `min_batches`."""

    dataset: SegmentDataset
    batch_size: int
    min_batches: int

    def __len__(self) -> int:
        return max(self.min_batches, -(-len(self.dataset) // self.batch_size))

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        n_rows, n_draws = len(self.dataset), len(self) * self.batch_size
        order = torch.rand(-(-n_draws // n_rows), n_rows).argsort().flatten()[:n_draws]
        rows = self.dataset.rows[order.numpy()].reshape(len(self), -1)
        segments = self.dataset.segments
        for batch, positions in zip(rows, torch.rand(rows.shape).numpy(), strict=True):
            x = segments.slice_rows(batch, positions)
            yield (
                randomize_gain_and_phase(x) if segments.invariant else x,
                self.dataset.targets[batch],
            )


def randomize_gain_and_phase(x: Tensor) -> Tensor:
    """Apply a random gain and phase response to each row, as another transfer path would.

    The spectrum's shape and the phases between channels are unchanged. The phase is smooth in
    frequency, so an impact spreads over a few samples only.
    """
    spectra = torch.fft.rfft(x)
    knots = torch.randn(len(x), 1, _PHASE_KNOTS)
    phases = torch.nn.functional.interpolate(
        knots, spectra.shape[2], mode="linear", align_corners=True
    )
    gains = (_LOG_GAIN_STD * torch.randn(len(x), 1, 1)).exp()
    return torch.fft.irfft(spectra * torch.polar(gains, phases), x.shape[2])
