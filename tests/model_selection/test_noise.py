import numpy as np
import pytest

from skdx.errors import InputError
from skdx.model_selection import add_noise
from skdx.windows import as_frame

X = np.sin(np.arange(400_000.0)).reshape(10, 2, -1) * [[1], [100]] + 500


def measure_snr_db(noisy):
    return 10 * np.log10(X.var(axis=-1) / (noisy - X).var(axis=-1))


def test_add_noise_snr_is_independent_of_offset():
    np.testing.assert_allclose(measure_snr_db(add_noise(X, -8)), -8, atol=0.2)


def test_add_noise_draws_snr_per_window():
    measured = measure_snr_db(add_noise(X, (-8, 12)))
    assert -8.2 < measured.min() < -4 and 8 < measured.max() < 12.2


def test_add_noise_preserves_input_format():
    noisy = add_noise(as_frame(X[:, 0], fs=100), 0)
    np.testing.assert_array_equal(np.stack(noisy.signal), add_noise(X[:, 0], 0))
    assert (noisy.fs == 100).all()


def test_add_noise_rejects_nan():
    with pytest.raises(InputError, match="snr_db"):
        add_noise(X, np.nan)
