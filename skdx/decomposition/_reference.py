"""PyEMD behind the same interface, for ``engine="pyemd"``."""

from collections.abc import Iterator

import numpy as np

from skdx.errors import InputError


def is_selected(engine: str) -> bool:
    if engine not in ("numba", "pyemd"):
        raise InputError(f"engine={engine!r}; choose 'numba' or 'pyemd'.", parameter="engine")
    return engine == "pyemd"


def emd(signals: np.ndarray, modes: np.ndarray, n_sifts: int) -> None:
    from PyEMD import EMD

    for signal, out in _iter_nonconstant(signals, modes):
        reference = EMD(FIXE=n_sifts)
        reference.emd(signal, max_imf=len(out) - 1)
        _store_modes(out, signal, reference.get_imfs_and_residue()[0])


def ceemdan(
    signals: np.ndarray, modes: np.ndarray, n_trials: int, noise: float, seed: int, n_sifts: int
) -> None:
    from PyEMD import CEEMDAN

    for signal, out in _iter_nonconstant(signals, modes):
        # A new object for each signal: a used one goes on drawing from its generator.
        reference = CEEMDAN(trials=n_trials, epsilon=noise, seed=seed, parallel=False, FIXE=n_sifts)
        _store_modes(out, signal, reference.ceemdan(signal, max_imf=len(out) - 1)[:-1])


def _iter_nonconstant(
    signals: np.ndarray, modes: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    return ((signal, out) for signal, out in zip(signals, modes, strict=True) if signal.any())


def _store_modes(out: np.ndarray, signal: np.ndarray, imfs: np.ndarray) -> None:
    out[: len(imfs)] = imfs
    out[-1] = signal - imfs.sum(axis=0)
