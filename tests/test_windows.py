import numpy as np
import pandas as pd
import pytest

from skdx import EMDTransformer, InputError, Machine
from skdx.preprocessing import OutlierFilter, SignalMinMaxScaler
from skdx.samples import MAX_LENGTH
from skdx.windows import as_frame, check_windows

X = np.random.default_rng(0).normal(size=(3, 20))


@pytest.mark.parametrize(
    "form",
    [X, X.tolist(), X[:, None], pd.DataFrame(X), as_frame(X), pd.DataFrame({"signal": X.tolist()})],
)
def test_every_form_gives_the_same_signals(form):
    np.testing.assert_array_equal(check_windows(form).stack(), X[:, None])


def test_columns_override_parameters_row_by_row():
    own, default = Machine("own"), Machine("default")
    frame = as_frame(X, fs=[10, None, 30], machine=[own, None, own.to_dict()])
    windows = check_windows(frame, fs=20, rpm=600, machine=default)
    assert windows.fs.tolist() == [10, 20, 30]
    assert windows.rpm.tolist() == [600] * 3
    assert windows.machines == [own, default, own]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (X[0], "Reshape your data"),
        (X[:0], "empty"),
        (X[:, :2], "too short"),
        (X * 1j, "real"),
        ([[1, 2, 3], [1, 2]], "regular array"),
        (pd.DataFrame(X).assign(rpm=5), "'signal' column"),
        (as_frame([X[0], []]), "Row 1: The signal is empty"),
        (as_frame([X[0], None]), "Row 1"),
        (as_frame([X[0], X[:2]]), "Row 1: The signal has 2 channel"),
        (as_frame([X[0], [1, None, 3]]), "Row 1: The signal contains NaN at sample 1"),
        (as_frame([X[0], ["a", "b", "c"]]), "Row 1: The signal is not a regular array"),
        (as_frame([X[0], {"a": 1}]), "Row 1: The signal is not a regular array"),
        (as_frame(X, fs=[1, 0, 1]), "Row 1: fs=0"),
        (as_frame(X).assign(rpm="fast"), "rpm must be a number"),
        (as_frame(X, machine="machine.toml"), "from_toml"),
        (np.broadcast_to(0.0, (1, MAX_LENGTH + 1)), "the limit is"),
    ],
)
def test_invalid_input_error_messages(bad, message):
    with pytest.raises(InputError, match=message):
        check_windows(bad)


def test_batches_hold_each_row_once_and_one_length():
    rng = np.random.default_rng(0)
    for _ in range(20):
        windows = check_windows(as_frame([np.zeros(n) for n in rng.integers(3, 7, size=30)]))
        batches = list(windows.iter_batches(max_samples=rng.integers(1, 40)))
        assert sorted(np.concatenate(batches)) == list(range(30))
        assert all(len(windows.stack(rows=rows)) == len(rows) for rows in batches)


def test_channel_count_must_match_fit():
    with pytest.raises(InputError, match=r"3 channel.*fitted on 1"):
        EMDTransformer().fit(X).transform(X[None])


def test_one_machine_given_as_tables_reaches_every_row():
    X = as_frame(np.ones((2, 1, 64)), machine={"reference_shaft": "motor"})
    assert check_windows(X).machines == [Machine("motor")] * 2


@pytest.mark.parametrize(
    ("frame", "parameter"),
    [
        (as_frame(X, rpm=[1, 1, -1]), "rpm"),
        (as_frame(X, rpm=[1, 1, None]), "rpm"),
        (as_frame(X, machine=[None, None, "machine.toml"]), "machine"),
        (as_frame([X[0], X[1], [1, np.inf, 3]]), None),
        (as_frame([X[0], X[1], [1, 2]]), None),
    ],
)
def test_error_has_row_index_and_parameter(frame, parameter):
    with pytest.raises(InputError) as raised:
        check_windows(frame).require("rpm")
    assert (raised.value.row_index, raised.value.parameter) == (2, parameter)
    assert "Row" not in raised.value.reason


@pytest.mark.parametrize("data", [X, as_frame(X, fs=100)], ids=["array", "frame"])
def test_step_fitted_on_transformer_output_has_reference_profile(data):
    cleaned = OutlierFilter().fit_transform(data)
    assert SignalMinMaxScaler().fit(cleaned).reference_profile_["row"].tolist() == [0, 1, 2]
