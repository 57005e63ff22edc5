"""The standardised windows on which the decompositions are timed."""

import os

import numpy as np

LENGTH = 2048


def load_standardised_windows(window_count):
    """Windows spread evenly over the recordings of cwru and phm09_spur, or of a simulator."""
    from skdx.datasets import load_recordings, make_gearbox

    data_directory = os.environ.get("SKDX_DATA")
    if data_directory:
        data_sets = [load_recordings(f"{data_directory}/{name}") for name in ("cwru", "phm09_spur")]
    else:
        data_sets = [make_gearbox()]
    print("Windows from", "cwru and phm09_spur" if data_directory else "simulated data")
    windows = []
    for recordings in data_sets:
        rows = np.linspace(0, len(recordings) - 1, window_count // len(data_sets)).astype(int)
        for row, count in zip(*np.unique(rows, return_counts=True), strict=True):
            signal = recordings.read(row).data[0]
            starts = np.linspace(LENGTH, len(signal) - LENGTH, count).astype(int)
            windows += [signal[start : start + LENGTH] for start in starts]
    X = np.array(windows, dtype=float)
    return (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
