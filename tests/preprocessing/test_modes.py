import numpy as np
import pytest

from skdx import EMDTransformer, InputError
from skdx.decomposition import ceemdan, eemd, emd, iceemdan
from skdx.preprocessing import (
    CEEMDANTransformer,
    EEMDTransformer,
    ICEEMDANTransformer,
    VMDTransformer,
)
from skdx.windows import as_frame

X = np.random.default_rng(0).normal(size=(3, 2, 300))


def test_each_channel_is_followed_by_its_modes():
    modes = EMDTransformer(4).fit_transform(X)
    np.testing.assert_array_equal(modes[:, 5:], emd(X[:, 1], 4))


def test_bands_are_sums_of_modes():
    modes, bands = emd(X[:, 0]), EMDTransformer(bands=(2, 4)).fit_transform(X[:, 0])
    expected = [modes[:, :2].sum(axis=1), modes[:, 2:4].sum(axis=1), modes[:, 4:].sum(axis=1)]
    np.testing.assert_allclose(bands, np.stack(expected, axis=1), atol=1e-12)


@pytest.mark.parametrize(
    ("transformer", "tolerance"),
    [
        (EMDTransformer(bands=True), 1e-12),
        (CEEMDANTransformer(bands=True, n_trials=4), 1e-12),
        (ICEEMDANTransformer(bands=True, n_trials=4), 1e-12),
        (EEMDTransformer(bands=True, n_trials=25), 0.2),
        (VMDTransformer(bands=True), 1e-12),
    ],
)
def test_three_bands_add_up_to_the_signal(transformer, tolerance):
    bands = transformer.fit_transform(X)
    np.testing.assert_allclose(bands.reshape(3, 2, 3, -1).sum(axis=2), X, atol=tolerance)


def test_a_frame_keeps_its_columns_and_row_order():
    frame = as_frame([X[0, 0], X[1, 0, :100], X[2, 0]], fs=100).set_index(np.array([7, 3, 5]))
    result = EMDTransformer(2).fit_transform(frame)
    assert result.index.tolist() == [7, 3, 5]
    assert result.fs.tolist() == [100] * 3
    for modes, signal in zip(result.signal, frame.signal, strict=True):
        np.testing.assert_array_equal(modes, emd(signal, 2))


def test_vmd_reports_centre_frequencies():
    t = np.arange(1000)
    centres = VMDTransformer(2).centre_frequencies(
        [np.cos(0.2 * np.pi * t) + np.cos(0.6 * np.pi * t)]
    )
    np.testing.assert_allclose(centres, [[[0.3, 0.1]]], atol=1e-3)


def test_impossible_bands_are_refused():
    with pytest.raises(InputError, match="bands"):
        EMDTransformer(4, bands=(3, 6)).fit_transform(X)


@pytest.mark.parametrize(
    ("transformer", "decompose"),
    [
        (EMDTransformer, emd),
        (EEMDTransformer, eemd),
        (CEEMDANTransformer, ceemdan),
        (ICEEMDANTransformer, iceemdan),
    ],
)
def test_n_sifts_and_device_reach_the_decomposition(transformer, decompose):
    modes = transformer(2, n_sifts=2, device="cpu").fit_transform(X[:1, 0])
    np.testing.assert_array_equal(modes, decompose(X[:1, 0], 2, n_sifts=2))
    with pytest.raises(InputError, match="device='tpu'"):
        transformer(device="tpu").fit_transform(X)
