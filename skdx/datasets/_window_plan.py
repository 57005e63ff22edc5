"""The default sampling rate and length of windows, and their allocation under a budget."""

import bisect

import numpy as np
import pandas as pd

# A bearing's defect frequencies and their sidebands resolve after about this many revolutions.
_TARGET_REVOLUTIONS = 12
_DURATION_WITHOUT_RPM = 0.5
_MIN_DEFAULT_LENGTH, _MAX_DEFAULT_LENGTH = 256, 65_536
# This keeps the band up to 8 or 10 kHz, where housings resonate and accelerometers are flat.
_MIN_REDUCED_FS = 20_000
# A class with fewer files than parts of a split is split in time, which takes several windows.
_SPLIT_PART_COUNT, _WINDOWS_FOR_TIME_SPLIT = 3, 12


def reduce_sampling_rate(fs: float, sample_count: float, max_samples: int) -> float:
    """Divide a very high `fs` by an integer, if `sample_count` exceeds `max_samples`."""
    return fs / max(1, fs // _MIN_REDUCED_FS) if sample_count > max_samples else fs


def choose_window_length(summary: pd.DataFrame, sizes: np.ndarray, fs: float) -> int:
    """Return 12 revolutions at the lowest speed, limited by the recordings' `sizes` in samples."""
    min_rpm = summary.rpm.min()
    duration = _DURATION_WITHOUT_RPM if np.isnan(min_rpm) else _TARGET_REVOLUTIONS * 60 / min_rpm
    multiple = 1024 if duration * fs > 1024 else _MIN_DEFAULT_LENGTH
    target = min(int(np.ceil(duration * fs / multiple)) * multiple, _MAX_DEFAULT_LENGTH)
    file_counts = summary.groupby("label").hash.transform("nunique").to_numpy()
    limits = np.where(
        file_counts < _SPLIT_PART_COUNT,
        np.maximum(sizes // _WINDOWS_FOR_TIME_SPLIT, np.minimum(sizes, _MIN_DEFAULT_LENGTH)),
        sizes,
    )
    # An unusually short file is reported later instead of shortening every window.
    return int(min(target, limits[sizes >= np.median(sizes) / 10].min()))


def allocate_windows(available: np.ndarray, labels: pd.Series, budget: int) -> np.ndarray:
    """Return each recording's window count: equal counts up to `available`, within `budget`."""
    caps = range(available.max() + 1)
    cap = bisect.bisect(caps, budget, key=lambda cap: np.minimum(available, cap).sum()) - 1
    counts = np.minimum(available, cap)
    # The remainder goes round-robin to the labels, and within a label to random recordings.
    unsaturated = np.random.default_rng(0).permutation(np.flatnonzero(available > counts))
    codes = pd.factorize(labels)[0][unsaturated]
    ranks = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    counts[unsaturated[np.argsort(ranks, kind="stable")][: budget - counts.sum()]] += 1
    return counts
