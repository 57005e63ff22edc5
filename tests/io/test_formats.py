import pickle
import sys

import h5py
import nptdms
import numpy as np
import pandas as pd
import pytest
import pyuff
import soundfile
from scipy.io import savemat

from skdx.errors import InputError
from skdx.io import read_signal

# Sixteen-bit values, which every format holds exactly.
X = np.random.default_rng(0).integers(-9000, 9000, size=(2, 500)) / 2**15
T = np.arange(500) / 8000


def write_audio(path):
    soundfile.write(path, (X.T * 2**15).astype(np.int16), 8000)


def write_mat(path):
    savemat(path, {"run": {"acc": X.T, "Fs": 8000, "range": [-5, 5], "note": "ok"}})


def write_mat73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        run = file.create_group("run")
        run.attrs["MATLAB_class"] = np.bytes_("struct")
        for name, value in {"acc": X, "sample_rate": [[8000.0]]}.items():
            run.create_dataset(name, data=value).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.attrs["sample_rate_khz"] = 8
        file["run/acceleration"] = X.T


def write_tdms(path):
    with nptdms.TdmsWriter(path) as file:
        step = {"wf_increment": 1 / 8000}
        file.write_segment([nptdms.ChannelObject("g", f"c{i}", x, step) for i, x in enumerate(X)])


def write_uff(path, binary=0, function=1):
    for x in X:
        record = pyuff.prepare_58(
            binary=binary, func_type=function, rsp_node=1, rsp_dir=1, ref_node=1, ref_dir=1,
            data=x, x=T, abscissa_spacing=1, abscissa_spec_data_type=17,
            ordinate_spec_data_type=12, orddenom_spec_data_type=0,
        )  # fmt: skip
        pyuff.UFF(str(path)).write_datasets(record, mode="add")


def write_lvm(path):
    header = (
        "LabVIEW Measurement\t\nSeparator\tTab\nDecimal_Separator\t,\nX_Columns\tNo\n"
        "***End_of_Header***\t\n\t\nChannels\t2\t\t\nDelta_X\t0,000125\t0,000125\t\n"
        "***End_of_Header***\t\t\t\nX_Value\ta\tb\tComment\n"
    )
    path.write_text(header + "".join(f"\t{a}\t{b}\n" for a, b in X.T).replace(".", ","))


WRITERS = {
    "a.wav": write_audio,
    "a.flac": write_audio,
    "a.aiff": write_audio,
    "a.w64": write_audio,
    "a.rf64": write_audio,
    "a.h5": write_hdf5,
    "a.xlsx": lambda path: pd.DataFrame({"Time (s)": T, "a": X[0], "b": X[1]}).to_excel(path),
    "v5.mat": write_mat,
    "v73.mat": write_mat73,
    "time.mat": lambda path: savemat(path, {"t": T, "x": X}),
    "a.npy": lambda path: np.save(path, np.column_stack([T, *X])),
    "fields.npy": lambda path: np.save(path, np.rec.fromarrays([T, *X], names="time,a,b")),
    "a.npz": lambda path: np.savez(path, x=X, dt=1 / 8000),
    "a.parquet": lambda path: pd.DataFrame(
        {"a": X[0], "b": X[1]}, pd.date_range("2024", periods=500, freq="125us")
    ).to_parquet(path),
    "a.tdms": write_tdms,
    "ascii.uff": write_uff,
    "binary.uff": lambda path: write_uff(path, binary=1),
    "a.lvm": write_lvm,
}


@pytest.mark.parametrize("name", WRITERS)
def test_format_round_trip(tmp_path, name):
    WRITERS[name](tmp_path / name)
    path = (tmp_path / name).rename(tmp_path / name.upper())
    signal = read_signal(path)
    np.testing.assert_allclose(signal.data, X, atol=1e-10)
    assert (signal.fs, signal.data.dtype) == (8000, float)
    assert read_signal(path, signal.channels[1], fs=50).fs == 50
    lazy = read_signal(path, lazy=True).data
    assert lazy.shape == X.shape
    np.testing.assert_array_equal(lazy[:, 100:900], signal.data[:, 100:])
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "a.lvm"])
@pytest.mark.parametrize("fraction", [0.01, 0.3, 0.8])
def test_truncated_file_raises(tmp_path, name, fraction):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        read_signal(path)


def test_uff_padded_final_delimiter(tmp_path):
    write_uff(path := tmp_path / "a.uff")
    path.write_bytes(path.read_bytes().rstrip() + b"   ")
    assert read_signal(path).data.shape == X.shape


def test_signature_overrides_suffix(tmp_path):
    write_audio(tmp_path / "a.wav")
    assert read_signal((tmp_path / "a.wav").rename(tmp_path / "a.dat")).fs == 8000


def test_variable_selection(tmp_path):
    path = tmp_path / "a.mat"
    savemat(path, {"DE_time": X[0], "FE_time": X[1], "short": X[0, :99], "motorRPM": 1797})
    with pytest.raises(InputError, match="DE_time, FE_time, short"):
        read_signal(path)
    for selection in (["FE_time", "DE_time"], "fe_time, de_time", [1, 0]):
        signal = read_signal(path, selection)
        assert (signal.data.tolist(), signal.rpm) == (X[::-1].tolist(), 1797)
    with pytest.raises(InputError, match="may be DE_time, FE_time"):
        read_signal(path, "time")
    with pytest.raises(InputError, match="Did you mean 'DE_time'"):
        read_signal(path, "DE_tim")
    with pytest.raises(InputError, match=r"short \(99 samples\)"):
        read_signal(path, "DE_time,short")


def test_unnamed_columns_use_file_index(tmp_path):
    np.save(tmp_path / "a.npy", np.array([T, *X]))
    np.testing.assert_array_equal(read_signal(tmp_path / "a.npy", 1).data[0], X[0])
    with pytest.raises(InputError, match="Choose from: 1, 2"):
        read_signal(tmp_path / "a.npy", 0)


class PickleWithSideEffect:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_pickle_is_never_loaded(tmp_path):
    payload = PickleWithSideEffect(tmp_path / "side_effect")
    np.save(tmp_path / "a.npy", np.array([payload]))
    np.savez(tmp_path / "a.npz", x=np.array([payload]))
    write_lvm(tmp_path / "a.lvm")
    for name in ("a.pkl", "b.npy", "a.lvm.pkl"):
        (tmp_path / name).write_bytes(pickle.dumps(payload))
    for name in ("a.npy", "a.npz", "a.pkl", "b.npy"):
        with pytest.raises(InputError, match="never loaded"):
            read_signal(tmp_path / name)
    read_signal(tmp_path / "a.lvm")
    assert not payload.path.exists()


def test_missing_library_error_has_install_command(tmp_path, monkeypatch):
    write_tdms(tmp_path / "a.tdms")
    monkeypatch.setitem(sys.modules, "nptdms", None)
    with pytest.raises(InputError, match="pip install npTDMS"):
        read_signal(tmp_path / "a.tdms")


def test_invalid_file_errors(tmp_path):
    np.save(tmp_path / "nan.npy", np.where(np.arange(500) == 7, np.nan, X[0]))
    np.save(tmp_path / "complex.npy", X[0] * 1j)
    write_uff(tmp_path / "frf.uff", function=4)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**31 + 1)
    for name, message in {
        "nan.npy": "NaN .* sample 7",
        "complex.npy": "complex",
        "frf.uff": "no time waveform",
        "huge.csv": "2 GiB",
        "absent.csv": "does not exist",
        "": "is a directory",
    }.items():
        with pytest.raises(InputError, match=message):
            read_signal(tmp_path / name)
    with pytest.raises(InputError, match="fs must be a positive"):
        read_signal(tmp_path / "nan.npy", fs=0)
