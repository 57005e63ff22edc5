"""Tracking of a varying speed from the signal itself.

On a logarithmic frequency axis, a change of speed shifts every order by the same distance. Each
frame's spectrum is correlated with a template, and a Viterbi search finds the best smooth path.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft
from scipy.ndimage import gaussian_filter1d
from scipy.signal import fftconvolve, get_window

from skdx import dsp
from skdx.errors import InputError
from skdx.orders._analysis import OrderAnalysis, compute_overlap
from skdx.orders._bank import FrameSpectrum

FRAME_REVOLUTIONS = 12
MIN_FRAMES = 5
LOG_STEP = 0.001
MAX_SPEED_RATIO = 20
# The largest change between frames, and the change that costs one typical peak of the score.
MAX_STEP, PENALTY_STEP = 0.05, 0.04
# For drift around a stated speed.
MAX_DRIFT, MIN_DRIFT = 0.2, 0.006
MAX_DRIFT_ORDER = 64
N_PEAK_BINS, MIN_PEAK_GAIN_DB = 24, 1.5


def track_speed(
    x: ArrayLike, fs: float, rpm_range: tuple[float, float], orders: Sequence[float]
) -> np.ndarray:
    """Estimate the speed at every sample, without a tachometer.

    Parameters
    ----------
    x : array of shape (n_times,) or (n_channels, n_times)
    fs : float
        Sampling rate in hertz.
    rpm_range : (float, float)
        The lowest and highest possible speed, at most a factor of 20 apart.
    orders : sequence of float
        The orders that dominate the spectrum, such as ``[2, 4, 6]`` for a four-cylinder engine.

    Returns
    -------
    array of shape (n_times,)
        Revolutions per minute. It follows changes of up to 5% in six revolutions.

    Examples
    --------
    >>> t = np.arange(20000) / 2000
    >>> x = np.random.default_rng(0).normal(size=t.size)
    >>> x += sum(np.sin(2 * np.pi * k * (20 * t + t**2 / 2)) for k in (1, 2, 5))
    >>> print(track_speed(x, 2000, (1000, 2000), [1, 2, 5])[10000].round(-1))
    1500.0
    """
    signal = dsp.check_signal(x, convert=False)
    signal = signal.reshape(-1, signal.shape[-1])
    dsp.check_positive(fs=fs, rpm_range=rpm_range, orders=orders)
    if np.shape(rpm_range) != (2,) or not 1 < rpm_range[1] / rpm_range[0] <= MAX_SPEED_RATIO:
        raise InputError(
            f"rpm_range={rpm_range} must be two increasing speeds, at most a factor of "
            f"{MAX_SPEED_RATIO} apart.",
            parameter="rpm_range",
        )
    low, high = rpm_range
    if not np.size(orders) or np.max(orders) * low / 60 >= fs / 2:
        raise InputError(
            f"orders={orders} must not be empty or exceed half of fs={fs:g} at {low:g} rpm.",
            parameter="orders",
        )
    center_rpm = np.sqrt(low * high)
    length = round(FRAME_REVOLUTIONS * fs * 60 / center_rpm)
    if signal.shape[-1] < (min_length := length * (MIN_FRAMES + 1) // 2):
        raise InputError(
            f"x has {signal.shape[-1]} samples; tracking in rpm_range needs {min_length}.",
            parameter="x",
        )
    factors = np.exp(np.arange(np.log(low), np.log(high) + LOG_STEP, LOG_STEP)) / center_rpm
    lines = np.outer(orders, factors)
    n_frames = 2 * signal.shape[-1] // length - 1
    centers, spectra = _compute_frame_spectra(signal, length, lines.max(), n_frames)
    levels = dsp.OrderSpectrum(np.log(1 + spectra.ratio), spectra.revolutions)
    path = _find_best_path(reduce(np.add, map(levels.get_ratios, lines)))
    return _interpolate_path(center_rpm * factors[path], centers, signal.shape[-1])


def estimate_drift(analysis: OrderAnalysis, n_times: int, fs: float) -> np.ndarray | None:
    """Return the speed over its mean at each of `n_times` samples; None if it seems steady.

    The template is the signal's own spectrum, so the orders need not be known. Noise also has
    a best path, so a drift is accepted only if removing it raises the spectrum's peaks.
    """
    bank = analysis.bank
    shaft_hz = analysis.shaft_orders[0] * analysis.rpm / 60
    revolutions = shaft_hz * bank.duration
    if revolutions < FRAME_REVOLUTIONS * (MIN_FRAMES + 1) / 2:
        return None
    channel, band = np.unravel_index(bank.impulsiveness[..., 2].argmax(), bank.level_db.shape)
    envelopes = bank.envelopes[channel, [0, int(band)], 0]
    orders = np.exp(np.arange(np.log(0.75), np.log(MAX_DRIFT_ORDER), LOG_STEP))
    supply = [hz / shaft_hz for hz in analysis.line_frequencies]
    n_frames = int(2 * revolutions / FRAME_REVOLUTIONS) - 1
    images = []
    signals = bank.compute_lowpass(MAX_DRIFT_ORDER * shaft_hz), envelopes
    for signal, multiple in zip(signals, (1, 2), strict=True):
        length = round(signal.shape[-1] * FRAME_REVOLUTIONS / revolutions)
        centers, spectra = _compute_frame_spectra(signal, length, MAX_DRIFT_ORDER, n_frames)
        # Mains lines do not move with the shaft. The weight gives every line the same area.
        mains = compute_overlap(orders, [multiple * order for order in supply], FRAME_REVOLUTIONS)
        weights = ((1 - mains) * np.sqrt(orders)).astype(np.float32)
        images.append(np.log(np.maximum(spectra.get_ratios(orders) / 3, 1)) * weights)
    max_shift = round(MAX_DRIFT / LOG_STEP)
    image = np.hstack([np.pad(part, ((0, 0), (max_shift, max_shift))) for part in images])
    width = image.shape[1] - 2 * max_shift
    template = np.tile(image[n_frames // 2, max_shift:-max_shift], (n_frames, 1))
    for _ in range(3):
        path = _find_best_path(fftconvolve(image, template[:, ::-1], "valid", axes=1))
        aligned = sliding_window_view(image, width, axis=1)[np.arange(n_frames), path]
        template = aligned.sum(axis=0) - aligned
    if np.ptp(np.quantile(path, [0.1, 0.9])) * LOG_STEP < MIN_DRIFT:
        return None
    speeds, positions = np.exp(path * LOG_STEP), centers / signal.shape[-1]
    gains = [_measure_peak_gain(signal, speeds, positions, revolutions) for signal in signals]
    if max(gains) < MIN_PEAK_GAIN_DB or sum(gains) < MIN_PEAK_GAIN_DB:
        return None
    speed = _interpolate_path(speeds, positions * bank.duration * fs, n_times)
    return speed / speed.mean()


def _measure_peak_gain(
    signal: np.ndarray, speeds: np.ndarray, positions: np.ndarray, revolutions: float
) -> float:
    """Return how many decibels the strongest peaks rise when `signal` is resampled by angle."""
    n_times = signal.shape[-1]
    angle = np.cumsum(_interpolate_path(speeds, positions * n_times, n_times))
    uniform = np.linspace(angle[0], angle[-1], n_times)
    # Linear interpolation attenuates a line and its floor alike, so it suffices for ratios.
    tracked = np.array([np.interp(uniform, angle, row) for row in signal], np.float32)
    frames = FrameSpectrum.from_signal(np.stack([signal, tracked]), revolutions, MAX_DRIFT_ORDER)
    peaks = np.sort(frames.spectrum.ratio.mean(axis=1))[:, -N_PEAK_BINS:]
    before, after = 10 * np.log10(peaks + 1).mean(axis=1)
    return float(after - before)


def _compute_frame_spectra(
    signal: np.ndarray, length: int, max_order: float, n_frames: int
) -> tuple[np.ndarray, dsp.OrderSpectrum]:
    """Return the centre and the spectrum, averaged over channels, of half-overlapping frames."""
    n_times = signal.shape[-1]
    starts = np.linspace(0, n_times - length, n_frames).astype(int)
    window = get_window("hann", length).astype(np.float32)
    n_bins = fft.next_fast_len(int((max_order + 3) * FRAME_REVOLUTIONS), real=True)
    ratios = []
    for batch in np.array_split(
        starts, min(n_frames, 1 + n_frames * length * len(signal) // 2**21)
    ):
        frames = dsp.standardize(sliding_window_view(signal, length, axis=-1)[:, batch])[0]
        # Decimating before padding keeps the long transform short.
        lowpass = fft.irfft(fft.rfft(frames * window), 2 * n_bins)
        power = dsp.compute_squared_magnitude(fft.rfft(lowpass, 2 * n_bins * dsp.PADDING))
        power = power[..., : min(n_bins, length // 2) * dsp.PADDING]
        ratios.append((power / dsp.estimate_noise_floor(power)).mean(axis=0))
    ratio = np.concatenate(ratios)
    ratio[:, -1] = 1
    return starts + length / 2, dsp.OrderSpectrum(ratio, FRAME_REVOLUTIONS)


def _find_best_path(scores: np.ndarray) -> np.ndarray:
    """Return the column for each row that maximises the score minus a quadratic step penalty."""
    scale = np.median(scores.max(axis=1) - np.median(scores, axis=1)) or 1
    reach = round(MAX_STEP / LOG_STEP)
    penalty = scale * (np.arange(-reach, reach + 1) * LOG_STEP / PENALTY_STEP) ** 2
    padded = np.full(scores.shape[1] + 2 * reach, -np.inf)
    total, windows = padded[reach:-reach], sliding_window_view(padded, len(penalty))
    total[:] = scores[0]
    steps = np.zeros(scores.shape, np.int8)
    for index in range(1, len(scores)):
        options = windows - penalty
        steps[index] = best = options.argmax(axis=1)
        total[:] = options[np.arange(len(best)), best] + scores[index]
    path = np.full(len(scores), total.argmax())
    for index in range(len(scores) - 1, 0, -1):
        path[index - 1] = path[index] + steps[index, path[index]] - reach
    return path


def _interpolate_path(speeds: np.ndarray, centers: np.ndarray, n_times: int) -> np.ndarray:
    """Smooth the frames' speeds, and extend their trend to both ends of the signal."""
    margin = 3
    padded = np.pad(np.log(speeds), margin, "reflect", reflect_type="odd")
    positions = np.pad(centers, margin, "reflect", reflect_type="odd")
    return np.interp(np.arange(n_times), positions, np.exp(gaussian_filter1d(padded, 0.65)))
