"""The spectra of one recording, computed once for the speed search and every detector.

The shipped weights, and saved order-aware models, depend on everything in this module. After a
change, retrain the weights and increment ``OrderTransformer.algorithm_version``.
"""

from functools import cached_property

import numpy as np

from skdx.machine import DEFECT_FREQUENCY_NAMES, Machine
from skdx.orders._bank import EnvelopeBank, FrameSpectrum

# A stated speed that is 10% low needs a correction of 11.1%.
MAX_SPEED_ERROR = 0.12
N_SHAFT_HARMONICS = 32
N_MESH_HARMONICS = 3
MAINS_HZ = (50.0, 60.0)
# Five harmonics with their slip and sidebands.
ENVELOPE_HARMONICS = 5.5


class OrderAnalysis:
    """Spectra of a checked signal at a steady speed, in orders of the stated speed.

    Parameters
    ----------
    x : array of shape (n_channels, n_times)
    fs, rpm : float
        The sampling rate in hertz, and the stated speed of the reference shaft.
    machine : Machine
    bandwidth : float, optional
        The highest frequency to analyse, to compare recordings of different sampling rates.
    """

    def __init__(
        self, x: np.ndarray, fs: float, rpm: float, machine: Machine, bandwidth: float | None = None
    ) -> None:
        self.rpm, self.machine = float(rpm), machine
        self.parts = machine.parts
        self.shaft_orders = sorted(set(machine.shaft_orders.values()), reverse=True)
        max_order = max(self._get_envelope_range(shaft) * shaft for shaft in self.shaft_orders)
        self.bank = EnvelopeBank.from_signal(x, fs, bandwidth or fs / 2, max_order * rpm / 60)
        self._envelope_spectra: dict[float, FrameSpectrum] = {}

    @property
    def revolutions(self) -> float:
        """Revolutions of the reference shaft at the stated speed."""
        return self.bank.duration * self.rpm / 60

    @property
    def line_frequencies(self) -> tuple[float, ...]:
        """The machine's supply frequency, or else both mains frequencies."""
        return (self.machine.line_frequency,) if self.machine.line_frequency else MAINS_HZ

    @cached_property
    def signal_spectrum(self) -> FrameSpectrum:
        """The spectrum of the standardised signal, in orders of the fastest shaft."""
        fastest = self.shaft_orders[0]
        meshes = [(part.mesh_order or 0) / fastest for part in self.parts.values()]
        max_order = max(N_SHAFT_HARMONICS, N_MESH_HARMONICS * max(meshes)) + 7
        return self.bank.compute_signal_spectrum(
            fastest * self.rpm / 60, max_order * (1 + MAX_SPEED_ERROR)
        )

    def get_envelope_spectrum(self, shaft_order: float) -> FrameSpectrum:
        """Return the envelope spectra, in orders of the shaft that rotates at `shaft_order`."""
        if shaft_order not in self._envelope_spectra:
            self._envelope_spectra[shaft_order] = self.bank.compute_envelope_spectrum(
                shaft_order * self.rpm / 60, self._get_envelope_range(shaft_order)
            )
        return self._envelope_spectra[shaft_order]

    def _get_envelope_range(self, shaft_order: float) -> float:
        orders = [
            part.order / shaft_order
            for part in self.parts.values()
            if part.shaft_order == shaft_order and part.kind in DEFECT_FREQUENCY_NAMES
        ]
        return ENVELOPE_HARMONICS * max([2.5, *orders]) * (1 + MAX_SPEED_ERROR)


def compute_overlap(orders: np.ndarray, spacings: list[float], revolutions: float) -> np.ndarray:
    """Return 1 where `orders` coincide with a harmonic of any spacing, falling to 0 if resolved."""
    overlap = np.zeros(np.shape(orders), np.float32)
    for spacing in spacings:
        distance = orders - spacing * np.maximum(1, np.rint(orders / spacing))
        width = 1.25 / revolutions + 0.0007 * orders
        np.maximum(overlap, np.exp(-np.square(np.square(distance / width))), out=overlap)
    return overlap
