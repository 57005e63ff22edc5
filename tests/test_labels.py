import pytest

from skdx import InputError
from skdx.labels import normalize_label, split_label, to_indicator, to_labels


def test_spellings_of_one_compound_agree():
    indicator = to_indicator(["b + A", "Normal", "a+b", "Износ"])
    assert indicator.columns.tolist() == ["a", "b", "износ"]
    assert to_labels(indicator).tolist() == ["a+b", "normal", "a+b", "износ"]


@pytest.mark.parametrize("label", ["", "a+", "normal+a"])
def test_invalid_labels_raise(label):
    with pytest.raises(InputError, match="label"):
        split_label(label)


@pytest.mark.parametrize(
    "label", ["Healthy", "OK", "good", "no_fault", "Fault-free", "normal state"]
)
def test_healthy_names_have_no_faults(label):
    assert (split_label(label), normalize_label(label)) == ((), "normal")


@pytest.mark.parametrize(
    "label", ["unhealthy", "abnormal", "not ok", "nok", "0", "n", "normal_wear"]
)
def test_similar_names_are_faults(label):
    assert split_label(label) == (label,)


def test_healthy_indicator_column_is_not_a_fault():
    assert to_labels([[1, 0], [1, 1]], ["healthy", "ball"]).tolist() == ["normal", "ball"]
