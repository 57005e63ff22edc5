import numpy as np
import pandas as pd
import pytest

from skdx import Machine, dsp
from skdx.diagnosis import diagnose
from skdx.errors import InputError
from skdx.io import read_signal
from skdx.tuning import Study

# The cases of format_cases/expected.csv that must raise, with the cause that the error names.
EXPECTED_ERRORS = {
    "time_per_channel_two_rates.csv": "different sampling rates.*Accel.*2000 Hz.*Torque.*500 Hz",
    "tdms_spectrum.tdms": "Frequency in Hz.*spectrum",
    "tdms_start_times_differ.tdms": "start 3 s apart",
    "mat_timetable_v5.mat": "MATLAB timetable.*plain arrays",
    "mat_timetable_v73.mat": "MATLAB timetable.*plain arrays",
    "uff_order_abscissa.uff": "is order, not time",
    "truncated_rf64.wav": "is truncated",
    "wav_sizes_zero.wav": "header was never finished",
}
SELECTIONS = {"uff_named_channels.uff": "Motor DE", "mat_v73_three_variables.mat": 0}


def compute_rms(x):
    return np.sqrt(np.mean(x**2))


def test_real_formats(data_dir):
    table = pd.read_csv(data_dir / "formats/expected.csv", dtype={"channel": str})
    for name, rows in table.groupby("file"):
        signal = read_signal(data_dir / "formats" / name)
        if name != "struct_v73.mat":
            assert signal.channels == list(rows.channel), name
        for row in rows.itertuples():
            x = signal.data[signal.channels.index(row.channel)]
            actual = [len(x), signal.fs or np.nan, x[0], compute_rms(x)]
            expected = [row.n_samples, row.sampling_rate, row.first_value, row.rms]
            np.testing.assert_allclose(actual, expected, rtol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("name", "units"),
    [
        ("motor_ascii.uff", ["m/s²"]),
        ("microphone_binary.uff", ["Pa"]),
        ("daqmx_raw.tdms", ["Volts"] * 7),
        ("time_column_per_channel.lvm", ["Volts", "g"]),
    ],
)
def test_real_units(data_dir, name, units):
    assert read_signal(data_dir / "formats" / name).units == units


def test_format_cases(data_dir, subtests):
    table = pd.read_csv(data_dir / "format_cases/expected.csv")
    for row in table[~table.file.str.endswith(".toml")].itertuples():
        path = data_dir / "format_cases" / row.file
        with subtests.test(row.file):
            if row.file in EXPECTED_ERRORS:
                with pytest.raises(InputError, match=EXPECTED_ERRORS[row.file]) as error:
                    read_signal(path)
                assert error.value.file == str(path)
                continue
            signal = read_signal(path, SELECTIONS.get(row.file))
            assert signal.data.shape == (row.n_channels, row.n_samples)
            assert compute_rms(signal.data[0]) == pytest.approx(row.rms_first_channel, rel=1e-5)
            # A bare .npy holds no sampling rate, and unmarked milliseconds state none.
            has_no_rate = row.file.endswith(".npy") or row.file == "millisecond_fractions.csv"
            expected_fs = np.nan if has_no_rate else row.fs
            np.testing.assert_allclose(signal.fs or np.nan, expected_fs, rtol=1e-4)


def test_format_case_metadata(data_dir):
    directory = data_dir / "format_cases"
    assert read_signal(directory / "scope_start_increment.csv").channels == ["CH1", "CH2"]
    assert read_signal(directory / "mat_v73_three_variables.mat", 0).channels == ["drive_end"]
    assert read_signal(directory / "tdms_speed_channel.tdms").rpm == pytest.approx(1480, abs=0.1)


@pytest.mark.parametrize(
    ("name", "initial_rpm", "rpm_per_second"),
    [("tach_overshoot.npy", 1482, 0), ("tach_growing_amplitude.npy", 300, 600)],
)
def test_format_case_tachometer_speed(data_dir, name, initial_rpm, rpm_per_second):
    speed = dsp.tachometer_speed(read_signal(data_dir / "format_cases" / name).data[0], fs=2048)
    expected = initial_rpm + rpm_per_second * np.arange(len(speed)) / 2048
    np.testing.assert_allclose(speed[1024:], expected[1024:], rtol=0.02)


def test_format_case_with_wrong_nominal_speed_is_not_normal(data_dir):
    signal = read_signal(data_dir / "format_cases/outer_race_1440rpm.wav")
    machine = Machine.from_toml(data_dir / "format_cases/machine.toml")
    verdict = diagnose(signal.data, signal.fs, 1500, machine)
    assert verdict.diagnosis in ("outer_race", "inconclusive")


def test_format_case_study_with_empty_path(data_dir):
    with pytest.raises(InputError, match="path is empty"):
        Study.from_toml(data_dir / "format_cases/study_empty_path.toml")


def test_cwru_variables_and_speed(data_dir):
    with pytest.raises(InputError, match="X105_DE_time, X105_FE_time, X105_BA_time"):
        read_signal(data_dir / "cwru/105.mat")
    signal = read_signal(data_dir / "cwru/105.mat", "DE_time")
    assert (signal.data.shape, signal.fs, signal.rpm) == ((1, 121265), None, 1797)
