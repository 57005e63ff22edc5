import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from skdx.dsp import compute_frame_starts
from skdx.nn._batches import RandomCrops, SegmentDataset, Segments, randomize_gain_and_phase


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 40), min_size=1, max_size=5), st.integers(1, 12))
def test_segments_cover_each_row_within_bounds(extras, length):
    signals = [
        1000 * row + np.arange(length + extra, dtype=np.float32)[None]
        for row, extra in enumerate(extras)
    ]
    segments, rows = Segments(signals, length), np.arange(len(signals))
    x, indices = map(torch.cat, zip(*segments.tile_rows(rows), strict=True))
    for row, signal in enumerate(signals):
        assert np.array_equal(x[indices == row].unique(), signal[0])
        assert np.array_equal(
            x[indices == row, 0, 0] % 1000, compute_frame_starts(signal.shape[1], length)
        )

    chosen = rows[::2]
    crops = RandomCrops(SegmentDataset(segments, torch.from_numpy(rows), chosen), 2, min_batches=3)
    x, y = map(torch.cat, zip(*crops, strict=True))
    assert len(y) == 6
    assert set(y.tolist()) == set(chosen)
    assert (x[:, 0] // 1000 == y[:, None]).all()


def test_gain_and_phase_randomization_preserves_spectrum_and_relative_phase():
    torch.manual_seed(0)
    x = torch.randn(500, 2, 64)
    response = (torch.fft.rfft(randomize_gain_and_phase(x)) / torch.fft.rfft(x))[..., 1:-1]
    torch.testing.assert_close(response[:, 0], response[:, 1], atol=1e-3, rtol=0)
    gains = response.abs().log()
    assert gains.std(dim=2).max() < 1e-3
    assert 0.13 < gains.std() < 0.17
    assert response.angle().std() > 0.5
