"""`read_signal` and `read_channels`: dispatch on a file's format."""

import dataclasses
import re
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skdx.dsp import check_positive_or_none
from skdx.errors import InputError
from skdx.io._audio import read_audio
from skdx.io._channel import Channel, ReadOptions
from skdx.io._containers import read_hdf5, read_matlab, read_numpy, read_parquet
from skdx.io._excel import EXCEL_SUFFIXES, read_excel
from skdx.io._files import check_file, wrap_read_errors
from skdx.io._lvm import read_lvm
from skdx.io._samples import LazySamples
from skdx.io._selection import ChannelSelection, select_channels
from skdx.io._signal import Signal, check_channels, make_signal
from skdx.io._tdms import read_tdms
from skdx.io._text import read_delimited_text
from skdx.io._uff import read_uff


class _Format(NamedTuple):
    name: str
    signature: bytes | None
    suffixes: str
    read: Callable[[Path, ReadOptions], list[Channel]]


_FORMATS = [
    _Format(
        "audio",
        rb"(?s)(RIF[FX]|RF64)....WAVE|fLaC|riff\x2e\x91|FORM....AIF[FC]",
        ".wav .flac .aif .aiff .w64 .rf64",
        read_audio,
    ),
    _Format("MATLAB", rb"MATLAB \d\.\d MAT", ".mat", read_matlab),
    _Format("HDF5", rb"\x89HDF", ".h5 .hdf5", read_hdf5),
    _Format("NumPy", rb"\x93NUMPY", ".npy .npz", read_numpy),
    _Format("Parquet", rb"PAR1", ".parquet", read_parquet),
    _Format("a workbook", None, " ".join(EXCEL_SUFFIXES), read_excel),
    _Format("TDMS", rb"TDSm", ".tdms", read_tdms),
    _Format("UFF", rb" {4}-1 *\r?\n {4}58", ".uff .unv .uff58", read_uff),
    _Format("LVM", rb"(\xef\xbb\xbf|\xff\xfe)?LabVIEW Measurement", "", read_lvm),
]
_TEXT_FORMAT = _Format("text", None, "", read_delimited_text)


def read_signal(
    path: str | PathLike[str],
    channel: ChannelSelection = None,
    fs: float | None = None,
    *,
    decimal: str | None = None,
    separator: str | None = None,
    skip_rows: int | None = None,
    time_column: str | int | None = None,
    lazy: bool = False,
) -> Signal:
    """Read a recording from text, Excel, audio, MATLAB, HDF5, NumPy, Parquet, TDMS, UFF or LVM.

    Parameters
    ----------
    path : path
        A file of at most 2 GiB. Text may have any extension, or none.
    channel : str, int or a list of them, optional
        Names or indices of channels, or the name of a variable, group or sheet. By default all
        channels; a file with several variables, groups or sheets is refused with a list of them.
    fs : float, optional
        The sampling rate in hertz. It replaces the file's own; nothing is resampled.
    decimal : {".", ","}, optional
        The decimal mark of a text file. Detected by default.
    separator : str, optional
        The column separator of a text file: a character, "tab" or "space". Detected by default.
    skip_rows : int, optional
        The number of lines before the header of a text file or sheet. Detected by default.
    time_column : str or int, optional
        The name or index of the time column, or "none" to ignore all timestamps. Detected by
        default.
    lazy : bool
        If true, ``data`` only has ``shape``, ``len()`` and ``data[:, start:stop]``, which loads
        that range and checks it for NaN. Audio and .npy files are then never in memory whole.

    Returns
    -------
    Signal
        Time, counter, speed, identifier and label columns are not among its channels.

    Raises
    ------
    InputError
        If the file is missing, corrupt or ambiguous, is not a waveform, or has a gap or a NaN.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "pump.csv"
    >>> _ = path.write_text("Time (ms);Motor (g)\\n0;0,12\\n0,5;-0,31\\n1;0,07\\n")
    >>> signal = read_signal(path)
    >>> signal.channels, signal.units, signal.fs, signal.data
    (['Motor (g)'], ['g'], 2000.0, array([[ 0.12, -0.31,  0.07]]))
    """
    check_positive_or_none(fs=fs)
    options = ReadOptions(decimal, separator, skip_rows, time_column, allows_proxy=True)
    channels = _read_file(Path(path), options)
    try:
        channels = select_channels(channels, channel)
        check_channels(channels, fs)
    except InputError as error:
        raise error.replace(file=path) from error
    samples = LazySamples(channels, path)
    return make_signal(samples if lazy else samples[:], channels, fs)


def read_channels(
    path: str | PathLike[str],
    *,
    decimal: str | None = None,
    separator: str | None = None,
    skip_rows: int | None = None,
    time_column: str | int | None = None,
) -> list[Channel]:
    """Read every channel of a file, for `select_channels` and `join_channels` to validate.

    The parameters are those of `read_signal`.
    """
    return _read_file(Path(path), ReadOptions(decimal, separator, skip_rows, time_column))


def _read_file(path: Path, options: ReadOptions) -> list[Channel]:
    check_file(path)
    with wrap_read_errors(path, "a signal"):
        file_format = _detect_format(path)
    # Arithmetic on infinite cells must not warn; they are reported when a channel is loaded.
    with wrap_read_errors(path, file_format.name), np.errstate(invalid="ignore"):
        channels = file_format.read(path, options)
    if not channels:
        raise InputError("The file holds no channel of samples; export the waveform.", file=path)
    return [_exclude_if_empty(channel) for channel in channels]


def _detect_format(path: Path) -> _Format:
    """The signature takes precedence over the suffix."""
    with path.open("rb") as file:
        prefix = file.read(128)
    if prefix.startswith(b"\xff\xfe"):
        prefix = prefix.replace(b"\0", b"")
    by_signature = (f for f in _FORMATS if f.signature and re.match(f.signature, prefix))
    by_suffix = (f for f in _FORMATS if path.suffix.lower() in f.suffixes.split())
    return next(by_signature, None) or next(by_suffix, _TEXT_FORMAT)


def _exclude_if_empty(channel: Channel) -> Channel:
    """An unconnected input must not make the other channels unreadable."""
    values = channel.values
    if channel.error or not (np.isnan(values[:1]).all() and np.isnan(values[:]).all()):
        return channel
    reason = (
        f"Channel {channel.name!r} is empty or holds only NaN; check the sensor and the export."
    )
    return dataclasses.replace(channel, error=reason, is_excluded=True)
