import hashlib
import http.server
import io
import threading
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from skdx.datasets import DataSpec, fetch_cwru, load_bjtu_rao, load_phm09, load_recordings
from skdx.datasets.public import _cwru
from skdx.errors import InputError
from skdx.model_selection import split_recordings

NUMBERS = [first + load for _, _, first in _cwru._BEARINGS.values() for load in range(4)]


def make_samples(number):
    return np.random.default_rng(number).normal(size=800)


def make_matlab_file(number):
    """With the real files' irregularities: a wrong number, a second recording, and no speed."""
    own = {174: 173, 170: 56}.get(number, number)
    variables = {
        f"X{own:03}_DE_time": make_samples(number),
        f"X{own:03}_FE_time": make_samples(number + 999),
    }
    if number == 99:
        variables = {"X098_DE_time": make_samples(98), **variables}
    elif number != 98:
        variables[f"X{own:03}RPM"] = 1700 + number
    savemat(file := io.BytesIO(), variables)
    return file.getvalue()


@pytest.fixture
def mock_server(monkeypatch):
    """A server on loopback. `replies` holds a status or a body to send once instead of a file."""
    files = {f"/{number}.mat": make_matlab_file(number) for number in NUMBERS}
    state = SimpleNamespace(request_counts=Counter(), replies={}, sleep_durations=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.request_counts[self.path] += 1
            reply = (state.replies.get(self.path) or [files[self.path]]).pop(0)
            self.send_response(reply if isinstance(reply, int) else 200)
            self.end_headers()
            self.wfile.write(b"" if isinstance(reply, int) else reply)

        def log_message(self, *args):
            pass

    digests = {n: hashlib.sha256(files[f"/{n}.mat"]).hexdigest() for n in _cwru.SHA256}
    monkeypatch.setattr(_cwru, "SHA256", digests)
    monkeypatch.setattr(_cwru, "time", SimpleNamespace(sleep=state.sleep_durations.append))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.url, state.files = f"http://127.0.0.1:{server.server_port}", files
        yield state
        server.shutdown()


def test_fetch_cwru_caches_and_selects_drive_end_channel(mock_server, tmp_path):
    recordings = fetch_cwru(tmp_path, url=mock_server.url)
    for i, number in enumerate(NUMBERS):
        np.testing.assert_array_equal(recordings.read(i).data, [make_samples(number)])
    assert recordings.meta.rpm[:4].tolist() == [1797, 1772, 1750, 1800]
    assert recordings.meta.fs.tolist() == [48_000] * 4 + [12_000] * 36
    assert recordings.windows(128).bandwidth == 4000

    assert fetch_cwru(tmp_path, download=False, url=mock_server.url).machine == recordings.machine
    (tmp_path / "105.mat").write_bytes(mock_server.files["/106.mat"])
    with pytest.raises(InputError, match=r"105.mat: .* checksum.* download=True"):
        fetch_cwru(tmp_path, download=False, url=mock_server.url)
    fetch_cwru(tmp_path, url=mock_server.url)
    assert mock_server.request_counts == Counter([*mock_server.files, "/105.mat"])


def test_fetch_cwru_retries_and_discards_invalid_downloads(mock_server, tmp_path):
    mock_server.replies = {
        "/97.mat": [503, b"<html>Maintenance</html>"],
        "/98.mat": [mock_server.files["/98.mat"][:3000]],
        "/105.mat": [b"wrong"] * 3,
    }
    with pytest.raises(InputError, match=r"Could not fetch .*105.mat.*checksum"):
        fetch_cwru(tmp_path, url=mock_server.url, retries=2)
    assert {path.stem for path in tmp_path.iterdir()} == {"97", "98", "99", "100"}
    assert mock_server.sleep_durations == [1, 2, 1, 1, 2]

    mock_server.replies = {"/105.mat": [404]}
    with pytest.raises(InputError, match="404"):
        fetch_cwru(tmp_path, url=mock_server.url)
    assert mock_server.request_counts["/105.mat"] == 4


def test_real_cwru_checksums(data_dir):
    for row in load_recordings(data_dir / "cwru").meta.query("channel != 'x'").itertuples():
        number = int(row.path.removesuffix(".mat"))
        channel = _cwru._read_drive_end(data_dir / "cwru" / row.path, number)
        assert (channel.name, channel.rpm) == (row.channel, pytest.approx(row.rpm, abs=1))
        assert _cwru._BEARINGS[row.bearing] == (row.label, row.size_mils, number - row.load_hp)


def write_phm(directory, case, rpm=1785.0):
    rng = np.random.default_rng(case)
    pulses = (np.arange(4000) / 66_666.67 * rpm / 6) % 1 < 0.1
    columns = [*rng.normal(size=(2, 4000)), 4 * pulses + rng.normal(0, 0.05, 4000)]
    (directory / f"spur {case}").mkdir()
    np.savetxt(
        directory / f"spur {case}/spur {case}_30hz_High_1.txt", np.transpose(columns), "%12.6f"
    )


def test_phm09_takes_labels_from_names_and_speed_from_the_tachometer(tmp_path):
    for case in (1, 7):
        write_phm(tmp_path, case)
    data = load_phm09(tmp_path).windows(4000)
    assert data.y.tolist() == ["normal", "input_inner_race+keyway_sheared"]
    assert data.channels == ["input", "output"]
    np.testing.assert_allclose(data.X.rpm, 1785, rtol=1e-3)


def test_phm09_cases_and_machine_match_the_real_set(tmp_path, data_dir):
    for case in range(1, 9):
        (tmp_path / f"spur {case}_30hz_Low_1.txt").touch()
    ours, real = load_phm09(tmp_path), load_recordings(data_dir / "phm09_spur")
    faults = [
        {row.case: set(row.label.split("+")) for row in x.meta.itertuples()} for x in (ours, real)
    ]
    assert faults[0] == faults[1] and ours.machine == real.machine


def test_bjtu_rao_layout(tmp_path):
    for seed, state in enumerate(["M0_G0_LA0_RA0", "M0_G1+G5_LA0_RA0", "M1_G7_LA0_RA0"]):
        (directory := tmp_path / state / "Sample_1").mkdir(parents=True)
        frame = pd.DataFrame(make_samples(seed).reshape(-1, 2), columns=["CH11", "CH12"])
        for part in ("gearbox", "motor"):
            frame.to_csv(directory / f"data_{part}_{state}_20Hz_-10kN.csv", index=False)
    data = load_bjtu_rao(tmp_path).windows(400, channels="CH12")
    assert data.y.tolist() == ["normal", "crack+inner_race", "g7+m1"]
    assert (data.fs, data.X.rpm[0], data.meta.load_kn[0]) == (64_000, 1200, -10)
    orders = data.machine.bearing_orders["input"]
    np.testing.assert_allclose(list(orders.values()), [7.889, 5.111, 2 * 2.203, 0.393], atol=2e-3)
    with pytest.raises(InputError, match="no file named like"):
        load_phm09(tmp_path)


def test_cwru_is_grouped_by_bearing(mock_server, tmp_path):
    meta = fetch_cwru(tmp_path, url=mock_server.url).meta
    manifest = pd.read_csv(tmp_path / "manifest.csv")
    assert manifest.group.equals(manifest.bearing) and meta.group.nunique() == 10

    # Version 0.1.0 wrote the same manifest without the group column.
    manifest.drop(columns="group").to_csv(tmp_path / "manifest.csv", index=False)
    assert fetch_cwru(tmp_path, download=False, url=mock_server.url).meta.group.equals(meta.group)
    data = DataSpec(str(tmp_path), length=64).load()
    split = split_recordings(data.y, data.groups, data.meta, length=data.length)
    train, test = data.meta.iloc[split.train], data.meta.iloc[split.test]
    assert set(train.bearing) & set(test.bearing) == {"normal"}
    assert not set(train.recording) & set(test.recording)
    assert "No group can be held out for normal" in split.note

    # A bearing cannot be held out if it is the class to predict.
    assert DataSpec(str(tmp_path), label="bearing").recordings().meta.group.nunique() == 40
