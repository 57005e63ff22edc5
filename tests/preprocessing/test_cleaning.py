"""The outlier filter, min-max scaling, augmentation and adaptive PCA."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdx import AdaptivePCA, InputError, load_recordings
from skdx.preprocessing import OutlierFilter, SignalMinMaxScaler, augment
from skdx.windows import as_frame


@parametrize_with_checks([AdaptivePCA(), OutlierFilter(), SignalMinMaxScaler()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture
def noise():
    return np.random.default_rng(0).normal(size=(8, 2, 500))


def test_outlier_filter_replaces_glitches_in_training_rows(noise):
    clean = noise * [[1], [0.001]] + [[0], [5]]
    with_glitches = clean.copy()
    with_glitches[2, 0, 100], with_glitches[3, 1, 0], with_glitches[3, 1, 300] = 1e4, 0, 6
    expected = clean.copy()
    expected[2, 0, 100] = clean[2, 0, [99, 101]].mean()
    expected[3, 1, [0, 300]] = clean[3, 1, 1], clean[3, 1, [299, 301]].mean()
    np.testing.assert_allclose(OutlierFilter().fit_transform(with_glitches), expected)
    assert with_glitches[2, 0, 100] == 1e4


@pytest.mark.parametrize("frequency", [0.1, 0.25, 0.45])
def test_outlier_filter_preserves_impacts_absent_from_training(noise, frequency):
    with_impacts, time = noise.copy(), np.arange(40)
    with_impacts[:4, 0, 200:240] += 200 * np.exp(-time / 4) * np.cos(2 * np.pi * frequency * time)
    with_impacts[4:, 0, ::100] += 200
    assert np.array_equal(OutlierFilter().fit(noise).transform(with_impacts), with_impacts)


def test_outlier_filter_preserves_real_bearing_impacts(data_dir):
    recordings = load_recordings(data_dir / "cwru")
    data = recordings.select(recordings.meta["load_hp"] == 0).windows(2048, 2048)
    cleaned = OutlierFilter().fit(data.X[data.y == "normal"]).transform(data.X)
    assert np.array_equal(np.stack(cleaned["signal"]), np.stack(data.X["signal"]))


def test_outlier_filter_n_sigmas_limits():
    cleaner = OutlierFilter(n_sigmas=3).fit([[9, 11, 9, 11]])
    assert (cleaner.lower_, cleaner.upper_) == (7, 13)
    assert cleaner.transform([[9, 14, 6, 12], [0, 0, 0, 0]]).tolist() == [[9, 10, 11, 12], [0] * 4]


def test_scaling_is_per_channel_and_learnt_in_training(noise):
    noise[:, 1] = 7
    scaler = SignalMinMaxScaler().fit(noise)
    scaled = scaler.transform(noise)
    assert (scaled[:, 0].min(), scaled[:, 0].max()) == (0, 1)
    assert not scaled[:, 1].any()
    assert np.ptp(scaler.transform(2 * noise)[:, 0]) == pytest.approx(2)


@pytest.mark.parametrize(
    "transform",
    [OutlierFilter().fit_transform, SignalMinMaxScaler().fit_transform, lambda X: augment(X, 1)],
)
def test_output_has_the_input_form(noise, transform):
    flat = noise[:, 0]
    frame = as_frame(flat, fs=100, rpm=np.arange(1, 9))
    assert transform(noise).shape == noise.shape
    assert np.array_equal(np.stack(transform(frame)["signal"]), transform(flat))
    pd.testing.assert_frame_equal(transform(frame).iloc[:, 1:], frame.iloc[:, 1:])
    assert [len(row) for row in transform(as_frame([flat[0], flat[1, :9]]))["signal"]] == [500, 9]


def test_augmentation_has_the_papers_gain_and_noise(noise):
    originals, copies = np.tile(noise, (40, 1, 1)), augment(noise, copies=40)
    gains = (copies * originals).sum(axis=(1, 2)) / (originals**2).sum(axis=(1, 2))
    assert [gains.min(), gains.max()] == pytest.approx([0.85, 1.15], abs=0.01)
    assert (copies - gains[:, None, None] * originals).std() == pytest.approx(0.01, rel=0.05)


def test_augment_depends_on_seed_and_not_on_batch(noise):
    assert np.array_equal(augment(noise)[[3, 11]], augment(noise[3:4]))
    assert not np.array_equal(augment(noise), augment(noise, random_state=1))


@pytest.mark.parametrize("shape", [(200, 12), (10, 30)])
def test_pca_matches_sklearn_pipeline(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) @ rng.normal(size=(shape[1],) * 2) * np.logspace(-8, 8, shape[1])
    X[rng.random(shape) < 0.05] = np.nan
    reference = make_pipeline(SimpleImputer(), StandardScaler(), PCA(0.98, svd_solver="full"))
    pca = AdaptivePCA().fit(X)
    np.testing.assert_allclose(pca.transform(X), reference.fit_transform(X), atol=1e-8)
    fractions = pca.explained_variance_ratio_
    assert fractions[:-1].sum() < 0.98 <= fractions.sum()


def test_pca_ignores_constant_and_missing_columns_and_names_its_output(noise):
    X = noise[0].T
    pca = AdaptivePCA().set_output(transform="pandas")
    pca.fit(np.column_stack([X, np.full((500, 3), [0.1, np.nan, np.inf])]))
    result = pca.transform(np.column_stack([X, np.full((500, 3), 1e9)]))
    assert list(result) == ["adaptivepca0", "adaptivepca1"]
    np.testing.assert_allclose(np.abs(result), np.abs(AdaptivePCA().fit_transform(X)), atol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: AdaptivePCA(98).fit(X), "at most 1"),
        (lambda X: AdaptivePCA().fit(0 * X), "No feature varies"),
        (lambda X: AdaptivePCA().fit(as_frame(X)), "takes features"),
        (lambda X: OutlierFilter(0).fit(X), "n_sigmas"),
        (lambda X: augment(X, copies=0), "copies"),
    ],
)
def test_invalid_input_raises_input_error(noise, call, message):
    with pytest.raises(InputError, match=message):
        call(noise[:, 0])


def test_pca_max_components_keeps_the_leading_components(noise):
    X = noise[:, 0].T
    limited = AdaptivePCA(max_components=3).fit_transform(X)
    np.testing.assert_allclose(limited, AdaptivePCA().fit_transform(X)[:, :3])
