import numpy as np
import pytest

from skdx import InputError
from skdx.dsp import resample


def tone(hz, fs):
    return np.sin(2 * np.pi * hz * np.arange(round(fs)) / fs)


@pytest.mark.parametrize(("fs", "new_fs"), [(48000, 12000), (12000, 25600), (200_000 / 3, 12000)])
def test_resample_preserves_passband_and_offset(fs, new_fs):
    result = resample(1000 + tone(4700, fs), fs, new_fs)
    np.testing.assert_allclose(result[200:11000], 1000 + tone(4700, new_fs)[200:11000], atol=1e-3)


def test_resample_does_not_alias():
    assert np.abs(resample(tone(6050, 48000), 48000, 12000)[200:-200]).max() < 1e-4


def test_resample_rejects_extreme_ratio():
    with pytest.raises(InputError, match="hertz"):
        resample(np.zeros(100), 12, 48000)
