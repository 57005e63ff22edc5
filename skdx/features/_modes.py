"""Named features of the modes that a decomposition transformer returns."""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from skdx import dsp
from skdx.errors import InputError
from skdx.features._base import BaseChannelFeatures
from skdx.features._statistics import Features, compute_mode_statistics
from skdx.preprocessing.validation import require_integer
from skdx.windows import Windows


class ModeFeatures(BaseChannelFeatures):
    """29 named features of each mode, to follow `EMDTransformer` or another decomposition.

    They are the 14 time and 14 frequency statistics that `CEEMDANFeatures` gives a mode, and
    ``energy_fraction``, the mode's variance over the summed variance of its channel's modes.

    Parameters
    ----------
    n_channels : int
        Channels of the signal before the decomposition. Names run from ``ch0_mode1_mean``, and a
        channel's last mode is the residue.
    fs : float, optional
        The sampling rate in hertz. Required, here or as a column of ``X``.

    Examples
    --------
    >>> from skdx import EMDTransformer
    >>> modes = EMDTransformer(3).fit_transform(np.random.default_rng(0).normal(size=(5, 256)))
    >>> features = ModeFeatures(fs=1000).fit(modes)
    >>> features.transform(modes).shape, features.get_feature_names_out()[-1]
    ((5, 116), 'ch0_mode4_energy_fraction')
    """

    parameter_constraints: ClassVar = {"n_channels": require_integer(1)}

    def __init__(self, n_channels: int = 1, *, fs: float | None = None) -> None:
        self.n_channels = n_channels
        self.fs = fs

    def _check_windows(self, windows: Windows) -> None:
        windows.require("fs")
        if windows.n_channels % self.n_channels:
            raise InputError(
                f"X has {windows.n_channels} modes, which is not a multiple of "
                f"n_channels={self.n_channels}.",
                parameter="n_channels",
            )

    def _format_prefix(self, channel: int) -> str:
        source_channel, mode_index = divmod(channel, self.n_channels_in_ // self.n_channels)
        return f"ch{source_channel}_mode{mode_index + 1}"

    def _list_names(self) -> Iterable[str]:
        return _compute_named_features(np.zeros((1, 8)), 1.0)

    def _compute_features(self, batch: Windows) -> np.ndarray:
        modes = batch.stack().reshape(len(batch), self.n_channels, -1, batch.lengths[0])
        table = np.empty((*modes.shape[:-1], len(list(self._list_names()))))
        for fs in np.unique(batch.fs):
            features = _compute_named_features(modes[batch.fs == fs], fs)
            table[batch.fs == fs] = np.stack(list(features.values()), axis=-1)
        return table


def _compute_named_features(modes: np.ndarray, fs: float) -> Features:
    """Return the features of `modes` ``(..., n_modes, n_times)``."""
    hz = np.fft.rfftfreq(modes.shape[-1], 1 / fs)
    features = compute_mode_statistics(modes, dsp.compute_power_spectrum(modes), hz)
    variance = features["std"] ** 2
    fraction = dsp.divide_or_zero(variance, variance.sum(axis=-1, keepdims=True))
    return features | {"energy_fraction": fraction}
