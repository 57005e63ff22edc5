import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as reference

from skdx.errors import InputError
from skdx.labels import to_indicator
from skdx.metrics import confusion, fault_scores, score_intervals, scores

FAULTS = ["a", "b", "unused"]
TRUE = to_indicator(["normal", "normal", "a", "a+b", "a+b", "b"], FAULTS)
PREDICTED = to_indicator(["normal", "b", "a", "a+b", "a", "normal"], FAULTS)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("multilabel", [False, True])
def test_scores_equal_scikit_learns(seed, multilabel):
    rng = np.random.default_rng(seed)
    true, predicted = (
        rng.integers(2, size=(2, 60, 3)) if multilabel else rng.integers(4, size=(2, 60))
    )
    result = scores(true, predicted)
    assert result["accuracy"] == pytest.approx(reference.accuracy_score(true, predicted))
    for name, score, average in [
        ("macro_f1", reference.f1_score, "macro"),
        ("micro_f1", reference.f1_score, "micro"),
        ("macro_recall", reference.recall_score, "macro"),
    ]:
        assert result[name] == pytest.approx(score(true, predicted, average=average))
    expected = reference.precision_recall_fscore_support(true, predicted, average=None)
    np.testing.assert_allclose(fault_scores(true, predicted).T, expected)


def test_multilabel_scores_expected_values():
    assert scores(TRUE, PREDICTED.to_numpy()) == pytest.approx(
        {
            "accuracy": 3 / 6,
            "exact_match": 3 / 6,
            "balanced_accuracy": (1 / 2 + 1 + 1 / 2 + 0) / 4,
            "macro_recall": (1 + 1 / 3) / 2,
            "macro_f1": (1 + 2 / 5) / 2,
            "micro_f1": 8 / 11,
            "compound_accuracy": 1 / 2,
            "missed_rate": 1 / 4,
            "false_alarm_rate": 1 / 2,
        }
    )


def test_labels_give_compound_and_missed_rates():
    result = scores(["Normal", "a+b", "a+b", "a"], ["Normal", "a+b", "a", "Normal"])
    assert (result["compound_accuracy"], result["missed_rate"]) == (1 / 2, 1 / 3)
    assert "missed_rate" not in scores([1, 2], [1, 1])


def test_columns_match_by_name_and_rows_by_position():
    shuffled = PREDICTED[FAULTS[::-1]].set_axis(range(6, 0, -1))
    assert scores(TRUE, shuffled) == scores(TRUE, PREDICTED)


def test_confusion_is_square_and_names_combinations():
    table = confusion(TRUE, PREDICTED.to_numpy())
    assert list(table.index) == list(table.columns) == ["a", "a+b", "b", "normal"]
    assert table.loc["a+b"].to_list() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    "predicted", [PREDICTED[:3], PREDICTED * 0.7, ["a"] * 6, PREDICTED.add_prefix("x")]
)
def test_incompatible_predictions_raise(predicted):
    with pytest.raises(InputError):
        scores(TRUE, predicted)


def test_recording_score_uses_majority_vote():
    table = score_intervals(list("aaabbb"), list("baabaa"), [0, 0, 0, 1, 1, 1])
    assert table.loc["accuracy", ["window", "recording"]].to_list() == [0.5, 0.5]
    table = score_intervals(list("aaabbb"), list("baaabb"), [0, 0, 0, 1, 1, 1])
    assert table.loc["accuracy", ["window", "recording"]].to_list() == [4 / 6, 1]


def test_intervals_resample_recordings_not_windows():
    groups = np.repeat(range(100), 50)
    table = score_intervals(np.zeros(5000, int), (groups < 20).astype(int), groups)
    half_width = 1.96 * np.sqrt(0.8 * 0.2 / 100)
    bounds = table.loc["accuracy", ["window_low", "window_high"]]
    np.testing.assert_allclose(bounds, [0.8 - half_width, 0.8 + half_width], atol=0.02)


@pytest.mark.parametrize(("correct_count", "total"), [(2, 2), (0, 3), (9, 10), (30, 30)])
def test_accuracy_interval_is_clopper_pearson(correct_count, total):
    predicted = (np.arange(total) >= correct_count).astype(int)
    table = score_intervals(np.zeros(total, int), predicted, range(total), n_resamples=20_000)
    expected = stats.binomtest(correct_count, total).proportion_ci(method="exact")
    bounds = table.loc["accuracy", ["recording_low", "recording_high"]]
    np.testing.assert_allclose(bounds, expected, atol=0.015)


@pytest.mark.parametrize("encode", [np.asarray, to_indicator])
def test_two_correct_recordings_give_wide_intervals(encode):
    labels = np.repeat(["normal", "a+b"], 500)
    table = score_intervals(encode(labels), encode(labels), labels)
    assert (table.window_high - table.window_low > 0.8).all()
    assert table.loc["missed_rate", "window_low"] == 0


@pytest.mark.parametrize(
    ("recording_counts", "recalls"),
    [([1, 1], 0.8), ([1] * 10, 0.9), ([1, 12], [0.5, 0.95]), ([10] * 4, 0.9)],
)
def test_interval_coverage(recording_counts, recalls):
    rng = np.random.default_rng(0)
    class_count = len(recording_counts)

    def simulate_predictions(counts):
        # Most recordings are entirely correct or entirely wrong.
        true = np.repeat(range(class_count), counts)
        recall = np.broadcast_to(recalls, class_count)[true]
        accuracy = rng.beta(0.2 * recall, 0.2 * (1 - recall))
        wrong = (true + rng.integers(1, class_count, len(true))) % class_count
        predicted = np.where(rng.random((5, len(true))) < accuracy, true, wrong)
        return np.tile(true, 5), predicted.ravel(), np.tile(range(len(true)), 5)

    population = pd.Series(scores(*simulate_predictions(np.multiply(recording_counts, 500))[:2]))
    tables = [score_intervals(*simulate_predictions(recording_counts)) for _ in range(50)]
    covered = [population.between(table.window_low, table.window_high) for table in tables]
    assert np.mean(covered, axis=0).min() >= 0.92


@pytest.mark.parametrize(("true_name", "predicted_name"), [("healthy",) * 2, ("normal", "Healthy")])
def test_healthy_names_score_as_normal(true_name, predicted_name):
    true, predicted = [true_name, "a", "a", "b"], [predicted_name, "a", predicted_name, "b"]
    result = scores(true, predicted)
    assert (result["accuracy"], result["missed_rate"]) == (3 / 4, 1 / 3)
    assert scores(to_indicator(true), to_indicator(predicted))["missed_rate"] == 1 / 3


def test_healthy_indicator_column_is_ignored():
    true, predicted = (
        pd.get_dummies(y) for y in (["healthy", "a", "a"], ["healthy", "healthy", "a"])
    )
    assert scores(true, predicted)["missed_rate"] == 1 / 2


def test_one_recording_gives_no_interval():
    assert pd.isna(score_intervals(["a", "a"], ["a", "b"], [0, 0]).loc["accuracy", "window_low"])
