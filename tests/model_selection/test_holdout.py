import numpy as np
import pandas as pd
import pytest

from skdx.errors import InputError
from skdx.labels import to_indicator
from skdx.model_selection import inner_split, split_recordings

LENGTH = 100


def make_meta(recordings, n_windows=50, step=50):
    labels = [label for label, count in recordings.items() for _ in range(count)]
    return pd.DataFrame(
        [
            (label, number, step * k)
            for number, label in enumerate(labels)
            for k in range(n_windows)
        ],
        columns=["label", "recording", "start"],
    )


def split_meta(meta, groups=None, **options):
    groups = meta.recording if groups is None else groups
    return split_recordings(meta.label, groups, meta, length=LENGTH, **options)


def get_min_distance(meta, first, second):
    pairs = meta.iloc[first].merge(meta.iloc[second], on="recording")
    return (pairs.start_x - pairs.start_y).abs().min() if len(pairs) else np.inf


@pytest.mark.parametrize("seed", range(25))
def test_split_is_stratified_and_disjoint(seed):
    rng = np.random.default_rng(seed)
    counts = dict(zip("abc", rng.integers(1, 7, 3), strict=True))
    meta = make_meta(counts, rng.integers(16, 40), rng.choice([25, 50, 100, 300]))
    meta = meta.sample(frac=1, random_state=seed)
    groups = meta.recording % rng.choice([2, 3, 100])
    train, validation, test, _ = split_meta(meta, groups, random_state=seed)
    for part in train, validation, test:
        assert set(meta.label.iloc[part]) == set("abc")
    for pair in (train, validation), (train, test), (validation, test):
        assert get_min_distance(meta, *pair) >= LENGTH


def test_split_holds_out_whole_recordings():
    meta = make_meta({"a": 10, "b": 10})
    result = split_meta(meta)
    assert [meta.recording[part].nunique() for part in result[:3]] == [14, 2, 4]
    assert sum(map(len, result[:3])) == len(meta)
    assert result.note == "Split by recording."
    assert not np.array_equal(result.test, split_meta(meta, random_state=1).test)


def test_split_groups_are_disjoint():
    meta = make_meta({"a": 8, "b": 8})
    groups = meta.recording % 8
    sides = [set(groups[part]) for part in split_meta(meta, groups)[:3]]
    assert sum(map(len, sides)) == 8


def test_split_falls_back_to_time_for_single_recording():
    meta = make_meta({"one": 1, "two": 2, "many": 5})
    train, _, test, note = split_meta(meta)
    shared = set(meta.recording[train]) & set(meta.recording[test])
    assert shared == {0}
    assert "with a gap, for one:" in note
    assert note.endswith("the end of a recording for two.")


def test_by_time_orders_the_parts_with_a_gap():
    meta = make_meta({"a": 3}, n_windows=100)
    train, validation, test, _ = split_meta(meta, by_time=True)
    assert meta.start[test].min() == 80 * 50
    assert meta.start[validation].max() + 2 * LENGTH == meta.start[test].min()
    assert meta.start[train].max() + 2 * LENGTH == meta.start[validation].min()


def test_zero_test_size_gives_empty_part():
    result = split_meta(make_meta({"a": 1, "b": 3}), test_size=0)
    assert len(result.test) == 0
    assert len(result.validation) > 0


def test_split_raises_for_too_small_class():
    with pytest.raises(InputError, match=r"'b' is too small.*shorter windows"):
        split_meta(make_meta({"a": 3, "b": 1}, n_windows=2))


def test_indicator_split_equals_label_split():
    meta = make_meta({"normal": 4, "a": 4, "a+b": 4})
    result = split_recordings(to_indicator(meta.label), meta.recording, meta, length=LENGTH)
    np.testing.assert_array_equal(result.test, split_meta(meta).test)


def test_inner_split_holds_out_whole_groups():
    meta = make_meta({"a": 2, "b": 7})
    train, validation = inner_split(meta.label, meta.recording)
    assert not set(meta.recording[train]) & set(meta.recording[validation])
    assert set(meta.label[train]) == set(meta.label[validation]) == {"a", "b"}


def test_inner_split_without_groups_holds_out_the_end_of_each_class():
    meta = make_meta({"a": 1, "b": 1}, n_windows=100, step=LENGTH // 8 + 1)
    train, validation = inner_split(meta.label)
    assert validation.tolist() == [*range(85, 100), *range(185, 200)]
    assert get_min_distance(meta, train, validation) >= LENGTH


def test_inner_split_keeps_every_class_in_training():
    train, validation = inner_split([0, 1, 1])
    assert (train.tolist(), validation.tolist()) == ([0, 1], [2])


@pytest.mark.parametrize("groups", [[0, 1], [0, None, 1]])
def test_invalid_groups_raise(groups):
    with pytest.raises(InputError, match="groups"):
        inner_split([0, 1, 1], groups)


def test_class_with_one_group_gives_whole_files():
    meta = make_meta({"a": 6}, n_windows=1).assign(hash=[0, 0, 1, 1, 2, 2])
    result = split_meta(meta, groups=np.zeros(6))
    assert sorted(meta.hash[part].unique().tolist() for part in result[:3]) == [[0], [1], [2]]
    assert result.note.startswith("Split by group. No group can be held out for a:")


def test_groups_within_one_recording_share_no_samples():
    meta = make_meta({"a": 1}, n_windows=100, step=25)
    train, validation, test, _ = split_meta(meta, groups=meta.index // 10)
    for pair in (train, validation), (train, test), (validation, test):
        assert get_min_distance(meta, *pair) == LENGTH
