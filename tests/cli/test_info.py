import numpy as np
import pytest
import typer
from scipy.io import savemat
from typer.testing import CliRunner

from skdx.cli.info import info
from skdx.errors import InputError


def run_info(*arguments):
    app = typer.Typer()
    app.command()(info)
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return [line.split() for line in result.output.splitlines()]


def test_info_prints_channel_names_verbatim(tmp_path):
    (tmp_path / "a.csv").write_text("time (s);[red]x\n0;3\n0,5;-3\n1;3\n1,5;-3\n")
    assert run_info(tmp_path / "a.csv")[1:] == [["[red]x", "2", "4", "2", "3", "0", "3"]]


def test_info_lists_all_variables(tmp_path):
    savemat(tmp_path / "a.mat", {"a": np.ones(50), "b": np.ones(70), "RPM": 1797})
    lines = run_info(tmp_path / "a.mat")
    assert [line[:3] for line in lines[1:3]] == [["a", "unknown", "50"], ["b", "unknown", "70"]]
    assert {"1797", "--fs,", "--channel."} <= {word for line in lines for word in line}
    assert run_info(tmp_path / "a.mat", "--channel", "b", "--fs", 35)[1][:4] == [
        "b",
        "35",
        "70",
        "2",
    ]


def test_info_lists_directory_labels(tmp_path):
    for seed, label in enumerate(["normal", "rub"]):
        (tmp_path / label).mkdir()
        np.save(tmp_path / label / "a", np.random.default_rng(seed).normal(size=1024))
    assert run_info(tmp_path, "--fs", 100)[-2:] == [["normal", "1", "7"], ["rub", "1", "7"]]


def test_info_passes_layout_overrides(tmp_path):
    (tmp_path / "a.txt").write_text("7~7\nx (g)~tick (ms)\n3~0\n-3~2\n")
    options = "--separator", "~", "--skip-rows", 1, "--time-column", "tick"
    assert run_info(tmp_path / "a.txt", *options)[1][2:] == [
        "500",
        "2",
        "0.004",
        "3",
        "0",
        "3",
        "g",
    ]


def test_info_lists_good_channel_beside_dead_channel(tmp_path):
    np.savez(tmp_path / "a.npz", motor=np.ones(50), spare=np.full(50, np.nan), fs=10)
    lines = run_info(tmp_path / "a.npz")
    assert (lines[1][:3], lines[2][:3]) == (
        ["motor", "10", "50"],
        ["Skipped:", "Channel", "'spare'"],
    )
    with pytest.raises(InputError, match="only NaN"):
        run_info(tmp_path / "a.npz", "--channel", "spare")


def test_info_raises_for_corrupt_channel(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n0.5,1\n-1,\n2,0\n")
    with pytest.raises(InputError, match=r"'b' has a NaN .* line 3"):
        run_info(tmp_path / "a.csv")


def test_info_prints_machine_frequencies(tmp_path):
    (path := tmp_path / "machine.toml").write_text(
        'reference_shaft = "motor"\n[bearings]\n'
        'main = { shaft = "motor", elements = 10, element_diameter = 8, pitch_diameter = 40 }\n'
    )
    rows = {row[-3]: row[-2:] for row in run_info(path, "--rpm", 1500)}
    assert (rows["BPFO"], rows["BPFI"]) == (["4.0000", "100.00"], ["6.0000", "150.00"])
    with pytest.raises(InputError, match="--rpm"):
        run_info(path)


def test_info_lists_unlabelled_directory(tmp_path):
    np.save(tmp_path / "a", np.random.default_rng(0).normal(size=1024))
    (tmp_path / "manifest.csv").write_text("path,fs\na.npy,100\n")
    assert run_info(tmp_path)[-1][:2] == ["(unlabelled)", "1"]
