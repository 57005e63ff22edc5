"""Measurement of a spectrum at the harmonics and sidebands of a defect frequency."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class HarmonicComb:
    """The harmonics of a fundamental, their sidebands, and the search width around each line.

    Frequencies are in hertz or in orders, as long as one call uses one unit. The `frequencies`
    of a spectrum are evenly spaced from 0, and `centers` has the shape ``(n_rows, n_lines)``.

    Parameters
    ----------
    harmonic_count : int
        Harmonics 1 to `harmonic_count` are measured.
    sideband_count : int
        Sidebands on each side of a harmonic.
    tolerance : float
        The half-width of a line as a fraction of its frequency, for slip and speed error.
    min_half_width_bins : float
        The lower limit of that half-width. 1.5 covers the main lobe of a Hann window.
    harmonic_decay, sideband_weight : float
        In `compute_weighted_lines`, harmonic ``k`` has the weight ``k ** -harmonic_decay``, and
        each of its sidebands `sideband_weight` times that.

    Examples
    --------
    >>> comb = HarmonicComb(harmonic_count=2, sideband_count=1)
    >>> comb.compute_harmonics([[100.0]])
    array([[100., 200.]])
    >>> comb.compute_sidebands([[100.0]], spacing=30)
    array([[ 70., 170., 130., 230.]])
    """

    harmonic_count: int = 5
    sideband_count: int = 0
    tolerance: float = 0.015
    min_half_width_bins: float = 1.5
    harmonic_decay: float = 0.0
    sideband_weight: float = 1.0

    def compute_harmonics(self, fundamentals: ArrayLike) -> np.ndarray:
        """Return the `centers` of the harmonics of `fundamentals`, ``(n_rows, n_fundamentals)``."""
        harmonics = np.multiply.outer(fundamentals, np.arange(1, self.harmonic_count + 1))
        return harmonics.reshape(len(harmonics), -1)

    def compute_sidebands(self, fundamentals: ArrayLike, spacing: ArrayLike) -> np.ndarray:
        """Return the `centers` of the sidebands; `spacing` is a number or a column."""
        harmonics = self.compute_harmonics(fundamentals)
        steps = [step for step in range(-self.sideband_count, self.sideband_count + 1) if step]
        return np.hstack(
            [harmonics[:, :0], *(harmonics + step * np.asarray(spacing) for step in steps)]
        )

    def compute_weighted_lines(
        self, fundamentals: ArrayLike, spacing: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `centers` and weights of the lines of each candidate in `fundamentals`.

        Sidebands are included if `spacing` is given. The result is a matched filter for each
        candidate, with which to search a spectrum over slip.
        """
        column = np.reshape(fundamentals, (-1, 1))
        centers = self.compute_harmonics(column)
        weights = np.arange(1.0, self.harmonic_count + 1) ** -self.harmonic_decay
        if spacing:
            centers = np.hstack([centers, self.compute_sidebands(column, spacing)])
            sideband_weights = np.tile(self.sideband_weight * weights, 2 * self.sideband_count)
            weights = np.concatenate([weights, sideband_weights])
        return centers, weights

    def compute_mask(
        self, frequencies: np.ndarray, centers: np.ndarray, max_half_width: ArrayLike = np.inf
    ) -> np.ndarray:
        """Return whether each bin lies on any line of a row, as ``(n_rows, n_bins)``."""
        start, stop = self._find_bin_ranges(frequencies, centers, max_half_width)
        edges = np.zeros((len(centers), len(frequencies) + 1))
        row_indices = np.arange(len(centers))[:, np.newaxis]
        np.add.at(edges, (row_indices, start), 1)
        np.add.at(edges, (row_indices, stop), -1)
        return edges.cumsum(axis=1)[:, :-1] > 0

    def sum_power(
        self, frequencies: np.ndarray, power: np.ndarray, centers: np.ndarray
    ) -> np.ndarray:
        """Return the sum of `power`, ``(n_rows, n_bins)``, within each line."""
        cumulative = np.pad(power.cumsum(axis=1), ((0, 0), (1, 0)))
        start, stop = self._find_bin_ranges(frequencies, centers, np.inf)
        return np.take_along_axis(cumulative, stop, 1) - np.take_along_axis(cumulative, start, 1)

    def find_peak(
        self, frequencies: np.ndarray, spectra: np.ndarray, fundamental: float
    ) -> np.ndarray:
        """Return the maximum of `spectra` on the harmonics of `fundamental`; 0 if out of range."""
        mask = self.compute_mask(frequencies, self.compute_harmonics([fundamental]))[0]
        return spectra[..., mask].max(axis=-1, initial=0)

    def _find_bin_ranges(
        self, frequencies: np.ndarray, centers: np.ndarray, max_half_width: ArrayLike
    ) -> tuple[np.ndarray, np.ndarray]:
        half_width = np.maximum(
            np.minimum(self.tolerance * centers, max_half_width),
            self.min_half_width_bins * frequencies[1],
        )
        return (
            np.searchsorted(frequencies, centers - half_width),
            np.searchsorted(frequencies, centers + half_width),
        )
