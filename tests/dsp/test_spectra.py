import numpy as np
import pytest
from scipy import signal, stats

from skdx import dsp
from skdx.errors import InputError

FS = 12000
T = np.arange(2 * FS) / FS


def make_resonant_impacts(rate_hz, resonance_hz):
    impulses = np.zeros(len(T))
    impulses[(np.arange(0.003, 2, 1 / rate_hz) * FS).astype(int)] = 1
    rung = signal.lfilter(*signal.iirpeak(resonance_hz, 8, FS), impulses)
    return rung / rung.std()


def test_spectrum_reads_amplitudes_along_leading_axes():
    x = 7 + np.outer([2, 5], np.sin(2 * np.pi * 440 * T))
    hz, amplitude = dsp.spectrum(x, FS)
    assert hz[amplitude.argmax(axis=1)].tolist() == [440, 440]
    np.testing.assert_allclose(amplitude.max(axis=1), [2, 5])


def test_envelope_recovers_the_modulation_of_its_band_alone():
    modulation = 2 + np.cos(2 * np.pi * 37 * T)
    x = modulation * np.sin(2 * np.pi * 3000 * T) + 9 * np.sin(2 * np.pi * 500 * T) + 4
    np.testing.assert_allclose(dsp.envelope(x, FS, band_hz=(2500, 3500)), modulation, atol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_kurtogram_band_demodulates_impact_frequency(seed):
    rng = np.random.default_rng(seed)
    rate, resonance = rng.uniform(30, 60), rng.uniform(2500, 5000)
    x = (
        make_resonant_impacts(rate, resonance)
        + rng.normal(size=len(T))
        + 20 * np.sin(2 * np.pi * 900 * T)
    )
    low, high = dsp.kurtogram(x, FS).band_hz
    assert low - 200 < resonance < high + 200
    assert low > 900
    hz, amplitude = dsp.envelope_spectrum(x, FS, band_hz=(low, high))
    assert amplitude[np.abs(hz - rate) <= 0.5].max() > 0.7 * amplitude.max()


def test_kurtosis_is_zero_for_noise_and_minus_one_for_a_tone():
    noise = np.random.default_rng(0).normal(size=10 * FS)
    gram = dsp.kurtogram(noise, FS)
    assert np.abs(gram.kurtosis[gram.levels <= 3]).max() < 0.2
    assert 2 ** gram.levels[:5] == pytest.approx([1, 2, 3, 4, 6])
    tone = dsp.kurtogram(np.sin(2 * np.pi * 1000 * T), FS)
    assert tone.kurtosis[0, 0] == pytest.approx(-1, abs=0.03)


def test_prewhiten_flattens_spectrum_and_preserves_impacts():
    x = make_resonant_impacts(40, 3000) + 30 * np.sin(2 * np.pi * 900 * T)
    x += np.random.default_rng(0).normal(0, 0.1, len(T))
    white = dsp.prewhiten(x)
    assert np.ptp(np.abs(np.fft.rfft(white))[1:]) < 1e-8
    assert white.std() == pytest.approx(1)
    assert stats.kurtosis(x) < 0 < 2 < stats.kurtosis(white)
    assert not dsp.prewhiten(np.full(100, 0.1)).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dsp.envelope(T, FS, band_hz=(2000, 7000)), "half of fs"),
        (lambda: dsp.envelope(T[:32], FS, band_hz=(10, 20)), "between two bins"),
        (lambda: dsp.spectrum(T, None), "fs must be a positive number"),
        (lambda: dsp.spectrum(T[:5], FS), "at least 16 samples"),
        (lambda: dsp.prewhiten(np.r_[T, np.nan]), "NaN"),
        (lambda: dsp.kurtogram([T, T], FS), "one channel"),
    ],
)
def test_invalid_input_names_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
