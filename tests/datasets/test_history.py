import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skdx.datasets import DataSpec, load_recordings
from skdx.datasets._timestamps import extract_timestamps, parse_timestamps
from skdx.errors import InputError

MACHINE = 'reference_shaft = "{}"\n'


def write_files(directory, paths):
    for seed, path in enumerate(paths):
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(directory / path, np.random.default_rng(seed).normal(size=64))


def load_manifest(directory, text, **options):
    write_files(directory, ["a.csv", "b.csv", "c.csv"])
    (directory / "manifest.csv").write_text(text)
    return load_recordings(directory, **options)


def parse_cells(*cells, day_first=None):
    timestamps = parse_timestamps(pd.Series(cells, index=range(2, 2 + len(cells))), day_first)
    return [timestamp.isoformat() for timestamp in timestamps]


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-25T14:30:00",
        "2024/3/25 14:30",
        "2024.03.25.14.30.00",
        "20240325143000",
        "20240325T1430",
        "25.03.2024, 14.30",
        "25. 3. 2024 14h30",
        "25/03/24 14:30:00,0",
        "3/25/2024 2:30 PM",
        "3/25/2024 2:30:00 p.m.",
        "14:30 25-03-2024",
        "Mon 25/03/2024 14:30 CET",
        "25-Mar-24 14:30",
        "Monday, March 25th, 2024 at 2:30pm",
        "Mon Mar 25 14:30:00 2024",
        "45376.6041667",
    ],
)
def test_timestamp_formats(text):
    assert parse_cells(text) == ["2024-03-25T14:30:00"]


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-25T14:30:00Z",
        "2024-03-25 09:30-05:00",
        "20240325T093000-0500",
        "25/03/2024 15:30 GMT+1",
        "2024-03-25 14:30 UTC",
        "1711377000",
        "1711377000000",
    ],
)
def test_timestamp_zones(text):
    assert pd.Timestamp(parse_cells(text)[0]) == pd.Timestamp("2024-03-25T14:30Z")


def test_timestamp_offsets_are_kept_if_equal_and_otherwise_utc():
    winter, summer = "2024-03-30T12:00:00+01:00", "2024-03-31T12:00:00+02:00"
    assert parse_cells(winter) == [winter]
    assert parse_cells(winter, summer)[1] == "2024-03-31T10:00:00+00:00"


def test_one_date_decides_day_month_order_for_all():
    assert parse_cells("01/02/2024", "13/02/2024")[0].startswith("2024-02-01")
    assert parse_cells("01/02/2024", "01/13/2024")[0].startswith("2024-01-02")
    assert parse_cells("01/02/2024", day_first=True)[0].startswith("2024-02-01")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "line 3: '01/02/2024' is ambiguous: the day or the month"),
        (["13/01/2024", "01/14/2024"], "line 2: .* day first, but line 3: .* month first"),
        (["24/01/15", "24/01/16"], "the day or the year"),
        (["2024-01-01 10:00", "2024-01-01 11:00Z"], "line 3 has a time zone, but line 2"),
        *(
            ([text], "line 2: timestamp = .* is not a date")
            for text in ("14:30", "March 2024", "7", "2024-13-01", "31/04/2024", "2024-03-25 25:00")
        ),
    ],
)
def test_invalid_timestamps_raise(cells, message):
    with pytest.raises(InputError, match=message):
        parse_cells(*cells)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    timestamp=st.datetimes(pd.Timestamp("1990"), pd.Timestamp("2060")),
    layout=st.sampled_from(
        [
            "%Y.%m.%d.%H.%M.%S",
            "ch1_%Y%m%d_%H%M%S.wav",
            "%Y-%m-%dT%H-%M-%S_1500rpm.csv",
            "%Y/%m/%d/DE_%H%M%S.wav",
            "%Y-%m/%Y%m%d%H%M%S.npy",
            "%d%b%Y %Hh%Mm%Ss.csv",
            "%d.%m.%Y %I.%M.%S %p.txt",
        ]
    ),
)
def test_file_name_timestamp_round_trip(timestamp, layout):
    timestamps, _ = extract_timestamps([timestamp.strftime(layout)], day_first=True)
    assert timestamps[0] == timestamp.replace(microsecond=0)


def test_serial_number_in_file_name_is_not_a_time():
    timestamps, _ = extract_timestamps(["20240325_0059.wav", "20240325_0060.wav"], None)
    assert set(timestamps) == {pd.Timestamp("2024-03-25")}


@pytest.mark.parametrize(
    ("layout", "assets", "points"),
    [
        ("{asset}/{point}/2024-03-{day}.csv", {"fan", "pump"}, {"DE", "NDE"}),
        ("{asset}/{point}_202403{day}.csv", {"fan", "pump"}, {"DE", "NDE"}),
        ("{asset}/{point}_{serial:04}_202403{day}.csv", {"fan", "pump"}, {"DE", "NDE"}),
        ("{asset}/{point}/run{serial}_202403{day}.csv", {"fan", "pump"}, {"DE", "NDE"}),
        ("{asset}/{point}/2024/03/{day}.03.2024.csv", {"fan", "pump"}, {"DE", "NDE"}),
        ("2024-03-{day}/{asset}/{point}.csv", {"fan", "pump"}, {"DE", "NDE"}),
        ("{asset}{point}/2024-03-{day}.csv", {"fanDE", "fanNDE", "pumpDE", "pumpNDE"}, {"sensor"}),
        ("{asset}{point} 2024-03-{day}.csv", {"plant"}, {"fanDE", "fanNDE", "pumpDE", "pumpNDE"}),
    ],
)
def test_directory_gives_assets_points_and_timestamps(tmp_path, layout, assets, points):
    rows = [(a, p, day) for a in ("fan", "pump") for p in ("DE", "NDE") for day in (14, 15, 16)]
    paths = [layout.format(asset=a, point=p, day=d, serial=i) for i, (a, p, d) in enumerate(rows)]
    write_files(tmp_path / "plant", paths)
    meta = load_recordings(tmp_path / "plant").meta
    assert (set(meta.asset), set(meta.point)) == (assets, points)
    days = meta.groupby(["asset", "point"]).timestamp.agg(lambda times: list(times.dt.day))
    assert days.tolist() == [[14, 15, 16]] * 4


def test_files_without_timestamps_are_in_natural_order(tmp_path):
    write_files(tmp_path, ["pump/10.csv", "pump/2.csv", "pump/1.csv"])
    meta = load_recordings(tmp_path, labelled=False).meta
    assert meta.path.tolist() == ["pump/1.csv", "pump/2.csv", "pump/10.csv"]
    assert meta.timestamp.isna().all() and meta.label.isna().all()


def test_ambiguous_file_names_raise_unless_directories_are_labels(tmp_path):
    write_files(tmp_path, ["pump/01-02-2024.csv", "fan/01-03-2024.csv"])
    with pytest.raises(InputError, match=r"fan/01-03-2024.csv: .* ambiguous") as raised:
        load_recordings(tmp_path)
    assert raised.value.parameter == "day_first"
    assert load_recordings(tmp_path, day_first=True).meta.timestamp.dt.month.tolist() == [3, 2]
    (tmp_path / "fan").rename(tmp_path / "healthy")
    assert load_recordings(tmp_path).meta.label.tolist() == ["normal", "pump"]


@pytest.mark.parametrize(
    "text",
    [
        "path,asset,point,timestamp\na.csv,P1,DE,2024-02-01 08:00\n",
        "Files\nFile;Machine;Sensor location;Date;Time\na.csv;P1;DE;2024-02-01;08:00\n",
        "path,label,Asset ID,Point,Timestamp (DD/MM/YYYY)\na.csv,,P1,DE,01/02/2024 08:00\n",
    ],
)
def test_manifest_history_columns(tmp_path, text):
    row = load_manifest(tmp_path, text).meta.iloc[0]
    assert (row.asset, row.point, row.timestamp) == ("P1", "DE", pd.Timestamp("2024-02-01 08:00"))
    assert pd.isna(row.label)


def test_asset_and_point_spellings_are_unified(tmp_path):
    text = "path,asset,point\na.csv,Pump 1,DE\nb.csv,pump\u00a01,de\nc.csv,Pump1,DE.\n"
    meta = load_manifest(tmp_path, text).meta
    assert (set(meta.asset), set(meta.point)) == ({"Pump 1"}, {"DE"})


@pytest.mark.parametrize(("cells", "column"), [(",DE", "asset"), ("pump,", "point")])
def test_partly_empty_history_column_raises(tmp_path, cells, column):
    with pytest.raises(InputError, match=f"line 4 has no {column}"):
        load_manifest(tmp_path, f"path,asset,point\na.csv,fan,\nb.csv,pump,DE\nc.csv,{cells}\n")


def test_manifest_as_workbook(tmp_path):
    pytest.importorskip("openpyxl")
    write_files(tmp_path, ["a.csv"])
    row = {"path": "a.csv", "fs": 25_600, "timestamp": pd.Timestamp("2024-02-01 08:00")}
    pd.DataFrame([row]).to_excel(tmp_path / "Manifest.xlsx", index=False, startrow=2)
    assert load_recordings(tmp_path).meta.iloc[0][list(row)].to_dict() == row


def test_scale_and_unit_apply_to_samples(tmp_path):
    text = "path,fs,unit,scale\na.csv,100,m/s²,9.807\nb.csv,100,g,\nc.csv,100,,\n"
    recordings = load_manifest(tmp_path, text)
    np.testing.assert_allclose(recordings.read(0).data[0], 9.807 * np.loadtxt(tmp_path / "a.csv"))
    assert [recordings.read(i).units for i in range(3)] == [["m/s²"], ["g"], [None]]
    data = recordings.windows(64)
    np.testing.assert_array_equal(data.X.signal[0], recordings.read(0).data)
    assert (data.y.tolist(), data.faults.shape) == ([None] * 3, (3, 0))


def test_unlabelled_manifest_cannot_be_trained_on(tmp_path):
    load_manifest(tmp_path, "path,fs\na.csv,100\nb.csv,100\n")
    with pytest.raises(InputError, match="'path' and 'label'"):
        DataSpec(str(tmp_path)).load()
    assert len(DataSpec(str(tmp_path), length=64).load(check_labels=False)) == 2
    partial = load_manifest(tmp_path, "path,label\na.csv,wear\nb.csv,\n", labelled=False)
    with pytest.raises(InputError, match=r"b.csv: it has no label"):
        partial.windows(64, fs=100)


def test_each_asset_has_its_machine(tmp_path):
    write_files(tmp_path, [f"{asset}/DE/2024-03-25.csv" for asset in ("fan", "pump")])
    (tmp_path / "machine.toml").write_text(MACHINE.format("default"))
    (tmp_path / "pump/machine.toml").write_text(MACHINE.format("pump"))
    recordings = load_recordings(tmp_path, fs=100)
    assert [m.reference_shaft for m in recordings.windows(64).X.machine] == ["default", "pump"]
    assert recordings.select([1]).get_machine(0).reference_shaft == "pump"

    text = "path,asset,machine\na.csv,P,pump/machine.toml\nb.csv,P,\nc.csv,F,\n"
    recordings = load_manifest(tmp_path, text)
    shafts = [recordings.get_machine(i).reference_shaft for i in range(3)]
    assert shafts == ["pump", "pump", "default"]


def test_readers_run_in_workers_and_raise_for_their_file_only(tmp_path):
    names = ["a.csv", "empty.csv", "missing.csv", "corrupt.wav", "b.csv"]
    (tmp_path / "empty.csv").touch()
    (tmp_path / "corrupt.wav").write_bytes(b"RIFF1234")
    recordings = load_manifest(tmp_path, "\n".join(["path", *names]), fs=100)

    def read_or_report(reader):
        try:
            return reader().fs
        except InputError as error:
            return error.file

    readers = [pickle.dumps(recordings.get_reader(i)) for i in range(len(recordings))]
    assert max(map(len, readers)) < 1000
    tasks = (joblib.delayed(read_or_report)(pickle.loads(reader)) for reader in readers)
    results = joblib.Parallel(2, prefer="threads")(tasks)
    assert results == [100, *(str(tmp_path / name) for name in names[1:4]), 100]


def test_real_histories(data_dir):
    ims = load_recordings(data_dir / "ims_test2")
    assert ims.meta.groupby(["asset", "point"]).size().tolist() == [246] * 4
    assert ims.meta.timestamp[0] == pd.Timestamp("2004-02-12 10:42:39")
    xjtu = load_recordings(data_dir / "xjtu")
    signal = xjtu.read(0)
    assert (xjtu.meta.asset.nunique(), signal.units, signal.fs) == (3, ["g"], 25_600)
    assert 0.3 < signal.data.std() < 1
    assert xjtu.get_machine(0).bearings["main"].elements == 8


def test_every_real_manifest_loads(data_dir):
    manifests = list(data_dir.glob("*/manifest.csv"))
    assert manifests
    for manifest in manifests:
        recordings = load_recordings(manifest.parent)
        assert len(recordings) == len(pd.read_csv(manifest))
        assert recordings.read(-1).fs == recordings.meta.fs.iloc[-1]


def test_zero_rpm_is_accepted_only_without_labels(tmp_path):
    for seed in range(2):
        np.save(tmp_path / f"{seed}.npy", np.random.default_rng(seed).normal(size=2000))
    (tmp_path / "manifest.csv").write_text("path,fs,rpm\n0.npy,1000,0\n1.npy,1000,1480\n")
    recordings = load_recordings(tmp_path)
    assert [recordings.read(index).rpm for index in range(2)] == [0, 1480]
    np.testing.assert_array_equal(recordings.windows(2000).X.rpm, [np.nan, 1480])
    (tmp_path / "manifest.csv").write_text("path,label,rpm\n0.npy,normal,0\n1.npy,wear,1480\n")
    with pytest.raises(InputError, match="line 2: rpm = '0' is not a positive number"):
        load_recordings(tmp_path)
