import numpy as np
import pytest

from skdx.model_selection import shared_samples
from skdx.windows import as_frame


@pytest.mark.parametrize("seed", range(10))
def test_shared_samples_finds_exact_overlaps(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(2, 3000))
    starts = rng.integers(2700, size=(2, 12))
    stops = starts + rng.integers(50, 300, size=(2, 12))
    first, second = (
        as_frame([x[:, a:b] for a, b in zip(*side, strict=True)])
        for side in zip(starts, stops, strict=True)
    )
    overlap = np.minimum.outer(*stops) - np.maximum.outer(*starts)
    expected = [[a, b, overlap[a, b]] for a, b in np.argwhere(overlap >= 16)]
    assert shared_samples(first, second).to_numpy().tolist() == expected


def test_shared_samples_ignores_constant_and_quantized_signals():
    X = np.random.default_rng(0).integers(-3, 4, size=(20, 500)).astype(float)
    X[:, :50] = X[:, -50:] = X[0] = X[-1] = 0
    assert shared_samples(X[:10], X[10:]).empty
    assert shared_samples(X[:10], X[9:].astype(np.float32)).to_numpy().tolist() == [[9, 0, 500]]


def test_shared_samples_ignores_tachometer_and_near_silent_channels():
    rng = np.random.default_rng(0)
    tachometer = 5.0 * ((np.arange(500) + rng.integers(20, size=(200, 1))) % 20 < 4)
    X = np.stack([tachometer, np.round(0.3 * rng.normal(size=(200, 500)))], axis=1)
    assert shared_samples(X[:100], X[100:]).empty
