import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from skdx import config
from skdx.datasets import DataSpec, Recordings, _scan, load_recordings
from skdx.experiments import Study, make_folds
from skdx.io import Channel
from skdx.model_selection import RecordingKFold, shared_samples, split_recordings

LENGTH = 128


def make_table(recording_count, row_count=40, step=32, seed=0):
    """Return shuffled overlapping rows of two classes, with their true recording and start."""
    rng = np.random.default_rng(seed)
    signals = rng.normal(size=(2 * recording_count, LENGTH + row_count * step))
    truth = pd.DataFrame(
        [(i, "ab"[i % 2], k * step) for i in range(len(signals)) for k in range(row_count)],
        columns=["source", "label", "position"],
    ).sample(frac=1, random_state=seed, ignore_index=True)
    rows = [signals[i, start : start + LENGTH] for i, _, start in truth.to_numpy()]
    return np.array(rows), truth


def to_recordings(rows, meta):
    meta = meta.assign(recording=[f"r{i}" for i in range(len(rows))], fs=1000)
    sources = [
        lambda row=row: [Channel(str(i), x) for i, x in enumerate(np.atleast_2d(row))]
        for row in rows
    ]
    return Recordings("table", meta, sources)


def assert_split_is_disjoint(data, **options):
    split = split_recordings(data.y, data.groups, data.meta, length=data.length, **options)
    train, validation, test = (data.take(rows) for rows in split[:3])
    assert set(train.y) == set(validation.y) == set(test.y)
    for first, second in (train, validation), (train, test), (validation, test):
        assert shared_samples(first.X, second.X).empty
    return split


@pytest.mark.parametrize(("recording_count", "note"), [(1, "in time"), (4, "by recording")])
def test_table_of_overlapping_rows_splits_without_leakage(tmp_path, recording_count, note):
    rows, truth = make_table(recording_count)
    pd.DataFrame(rows).assign(label=truth.label).to_csv(tmp_path / "t.csv", float_format="%.5f")
    data = DataSpec(str(tmp_path), fs=1000).load()
    assert (len(data), data.length) == (len(rows), LENGTH)
    assert f"segments of {2 * recording_count} recording(s)" in data.describe()
    assert note in assert_split_is_disjoint(data).note
    assert_split_is_disjoint(data, by_time=True)


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(step=st.integers(1, LENGTH - 16), seed=st.integers(0, 100), decimals=st.sampled_from([0, 6]))
def test_recordings_and_starts_are_recovered(step, seed, decimals):
    rows, truth = make_table(2, row_count=6, step=step, seed=seed)
    meta = to_recordings((3 * rows).round(decimals), truth).windows(LENGTH).meta
    assert meta.start.tolist() == meta.position.tolist() == [k * step for k in range(6)] * 4
    assert meta.group.tolist() == meta.recording.tolist()
    for column in ("recording", "group", "hash"):
        assert (meta.groupby(column).source.nunique() == 1).all() and meta[column].nunique() == 4


def test_rows_normalized_one_by_one_are_joined():
    rows, truth = make_table(2, row_count=8)
    rows = (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)
    data = to_recordings(rows.round(4), truth).windows(LENGTH)
    assert data.meta.start.equals(data.meta.position) and len(set(data.groups)) == 4


def test_cross_validation_keeps_overlapping_rows_together():
    data = to_recordings(*make_table(3, row_count=5)).windows(LENGTH)
    for train, test in RecordingKFold(3).split(data.X, data.y, data.groups):
        assert shared_samples(data.X.iloc[train], data.X.iloc[test]).empty


def test_overlap_merges_declared_groups():
    rows, truth = make_table(2, row_count=4)
    groups = np.where(truth.position == 0, truth.label, truth.index.astype(str))
    data = to_recordings(rows, truth.assign(group=groups)).windows(LENGTH)
    assert pd.Series(data.groups).groupby(data.y).nunique().tolist() == [1, 1]


def test_label_change_within_a_recording_does_not_leak():
    rows, truth = make_table(1, row_count=120)
    rows, truth = rows[truth.source == 0], truth[truth.source == 0]
    labels = np.where(truth.position < 60 * 32, "normal", "wear")
    assert_split_is_disjoint(to_recordings(rows, truth.assign(label=labels)).windows(LENGTH))


def test_excerpt_in_another_file_is_joined_without_caching(tmp_path, monkeypatch):
    monkeypatch.setattr(_scan, "_MAX_CACHE_BYTES", 0)
    signal, other = np.random.default_rng(0).normal(size=(2, 2, 2000))
    (tmp_path / "normal").mkdir()
    for name, samples in {"a": signal, "b": signal[:, 701:1301], "c": other}.items():
        np.save(tmp_path / "normal" / name, samples)
    meta = load_recordings(tmp_path, fs=1000).windows(500, 500).meta
    assert meta.start[meta.group == "normal/a.npy"].tolist() == [0, 500, 701, 1000, 1500]
    assert meta.group.nunique() == 2


def test_independent_rows_stay_separate():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(30, LENGTH))
    square_wave = np.broadcast_to(np.arange(LENGTH) % 10 < 3, noise.shape).astype(float)
    same_start = np.c_[np.tile(noise[0, :100], (30, 1)), noise[:, 100:]]
    zero_padded = noise * (np.abs(np.arange(LENGTH) - 64) < 30)
    tones = np.sin(np.arange(LENGTH) / 2 + rng.uniform(0, 7, (30, 1))) + 0.01 * noise
    for rows in np.stack([square_wave, noise], axis=1), same_start, zero_padded, tones:
        data = to_recordings(rows, pd.DataFrame({"label": ["a"] * 30})).windows(LENGTH)
        assert len(set(data.groups)) == 30


@pytest.mark.parametrize("kind", ["quantized", "clipped", "low_noise_tone", "pure_tone"])
def test_predictable_rows_stay_separate(kind):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(300, 4 * LENGTH))
    tones = np.sin(0.9 * np.arange(4 * LENGTH) + rng.uniform(0, 7, (60, 1)))
    rows = {
        "quantized": np.round(0.3 * noise),
        "clipped": np.clip(lfilter([20], [1, -0.9], noise), -1, 1),
        "low_noise_tone": tones + 0.001 * noise[:60],
        "pure_tone": tones * rng.uniform(1, 3, (60, 1)),
    }[kind]
    data = to_recordings(rows, pd.DataFrame({"label": ["a"] * len(rows)})).windows(4 * LENGTH)
    assert len(set(data.groups)) == len(rows)


def test_real_table_has_no_false_overlap(data_dir):
    assert len(set(DataSpec(str(data_dir / "rotor_wuhan"), fs=2048).load().groups)) == 180


@pytest.mark.parametrize("recording_count", [1, 4])
def test_study_folds_of_overlapping_table_are_disjoint(tmp_path, monkeypatch, recording_count):
    monkeypatch.chdir(tmp_path)
    rows, truth = make_table(recording_count)
    labels = truth.label.replace("a", "healthy")
    pd.DataFrame(rows).assign(label=labels).to_csv("table.csv", index=False)
    models = {"forest": {"recipe": "forest", "params": {"clf": {"n_estimators": 3}}}}
    study = config.parse({"data": {"path": "table.csv", "fs": 1000}, "models": models}, Study, "")
    data = study.data.load()
    assert set(data.y) == {"normal", "b"}
    for fold in make_folds(study, data, None):
        train, test = data.X.iloc[fold.split.train], data.X.iloc[fold.split.test]
        assert len(test) and shared_samples(train, test).empty
