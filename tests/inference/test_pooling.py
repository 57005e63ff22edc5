"""Pooling, with a classifier whose output for each window the test dictates."""

import numpy as np
import pytest

from skdx.inference import Guard, Model, ModelCard

WINDOW, FS = 100, 1000


class MeanDecoder:
    """Returns the row of `table` that the mean of a window indexes."""

    def __init__(self, table):
        self.table = np.array(table)

    def predict_proba(self, X):
        return self.table[X.mean(axis=1).round().astype(int)]


class UnknownDecoder(MeanDecoder):
    def predict_unknown_proba(self, X):
        return X.mean(axis=1).round() == 2


def diagnose_pattern(pattern, *, multilabel=False, healthy="normal", decoder=MeanDecoder):
    """In `pattern`, "." is a normal window, "a" and "b" are faults, "c" is both, and "x" dead.

    "d" is "a" with a marginal "b".
    """
    if multilabel:
        labels, table = ["a", "b"], [[0.1, 0.1], [0.9, 0.1], [0.1, 0.9], [0.9, 0.9], [0.9, 0.6]]
    else:
        labels, table = ["a", "b", healthy], [[0.05, 0.05, 0.9], [0.9, 0, 0.1], [0, 0.9, 0.1]]
    card = ModelCard(
        skdx_version="0",
        window=WINDOW,
        n_channels=1,
        fs=FS,
        labels=labels,
        multilabel=multilabel,
        input_form="2d",
    )
    model = Model(decoder(table), card, Guard.build_default(1, None, None))
    noise = np.random.default_rng(0).normal(0, 0.1, (len(pattern), WINDOW))
    windows = [
        0 * x if c == "x" else x + ".abcd".index(c) for c, x in zip(pattern, noise, strict=True)
    ]
    return model.compute_verdicts(np.concatenate(windows)[np.newaxis])[0]


@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize(
    ("pattern", "expected", "start_time"),
    [
        ("......aaaa", "a", 0.6),
        ("...aa", "a", 0.3),
        ("..bbb.....", "b", 0.2),
        ("............aa.aaa.a", "a", 1.2),
        ("." * 3000 + "a" * 12, "a", 300),
        ("aaaaaaaaaa", "a", 0),
        ("a", "a", 0),
        ("..a", "normal", None),
        (".....a....", "normal", None),
        ("....aa....", "normal", None),
        (".a...b...a...a...b..", "normal", None),
        ("." * 50 + "x" + "." * 50, "normal", None),
        ("." * 200 + "x" * 8, "inconclusive", None),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_only_a_sustained_run_decides(pattern, expected, start_time, multilabel):
    verdict = diagnose_pattern(pattern, multilabel=multilabel)
    assert (verdict.diagnosis, verdict.start_time) == (expected, start_time)
    names = {".": "normal", "x": "inconclusive"}
    assert [w.diagnosis for w in verdict.windows] == [names.get(c, c) for c in pattern]
    np.testing.assert_allclose([w.end_time for w in verdict.windows][-1], len(pattern) / 10)


def test_run_gives_the_confidence_and_all_windows_the_probabilities():
    verdict = diagnose_pattern("......aaaa")
    assert verdict.confidence == pytest.approx(0.9)
    assert verdict.probabilities["a"] == pytest.approx(0.39)
    assert "4 windows from 0.60 s to 1.00 s are faulty" in verdict.reason


def test_second_fault_that_starts_late_is_reported():
    assert diagnose_pattern("aaaaaacccc", multilabel=True).diagnosis == "a+b"
    assert diagnose_pattern("aaaaaadddd", multilabel=True).diagnosis == "a"
    assert "from 0.60 s to 1.00 s indicate b" in diagnose_pattern("aaaaaabbbb").reason


def test_run_of_alternating_faults_is_not_normal():
    assert diagnose_pattern("......abab", multilabel=True).diagnosis == "inconclusive"


def test_healthy_class_may_have_another_name():
    assert diagnose_pattern("......aaaa", healthy="healthy").diagnosis == "a"
    verdict = diagnose_pattern(".....a....", healthy="healthy")
    assert (verdict.diagnosis, verdict.start_time) == ("healthy", None)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("bbbb", "inconclusive"), ("......bbbb", "inconclusive"), ("aaabaaa", "a")],
)
def test_unknown_class_is_inconclusive(pattern, expected):
    assert diagnose_pattern(pattern, decoder=UnknownDecoder).diagnosis == expected


@pytest.mark.parametrize("n_windows", [10, 100, 1000])
def test_independent_window_errors_rarely_raise_an_alarm(n_windows):
    rng = np.random.default_rng(0)
    patterns = ["".join(rng.choice([".", "a"], n_windows, p=[0.95, 0.05])) for _ in range(20)]
    assert {diagnose_pattern(pattern).diagnosis for pattern in patterns} == {"normal"}
