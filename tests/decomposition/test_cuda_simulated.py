"""The CUDA kernels without a GPU: their source runs in a simulator, and it compiles."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import skdx.decomposition
from skdx.decomposition import _noise, _settings, ceemdan, eemd, emd, iceemdan

PACKAGE = "skdx.decomposition._cuda"


@pytest.fixture
def simulator(monkeypatch):
    """Import the CUDA package anew, with the simulator in place of the compiler."""
    path = Path(__file__).with_name("cuda_simulator.py")
    spec = importlib.util.spec_from_file_location("cuda_simulator", path)
    cuda = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(cuda)
    imported = {name: sys.modules.pop(name) for name in list(sys.modules) if PACKAGE in name}
    monkeypatch.setattr(skdx.decomposition, "_cuda", None, raising=False)
    monkeypatch.setattr(_settings, "is_cuda_available", lambda: True)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "numba_cuda_mlir", SimpleNamespace(cuda=cuda))
        importlib.import_module(PACKAGE)
    yield cuda.options
    for name in [name for name in sys.modules if PACKAGE in name]:
        del sys.modules[name]
    sys.modules.update(imported)


def assert_devices_agree(method, x, *arguments, **options):
    expected = method(x, *arguments, device="cpu", **options)
    actual = method(x, *arguments, device="cuda", **options)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-10)
    return actual


@pytest.mark.parametrize("n_times", [3, 7, 40, 300])
def test_simulated_emd_equals_cpu(simulator, n_times):
    rng = np.random.default_rng(n_times)
    noise = rng.normal(size=n_times)
    x = [noise, np.round(1.5 * noise), np.round(0.4 * noise.cumsum()), np.ones(n_times)]
    assert_devices_agree(emd, x, 5)


@pytest.mark.parametrize(
    "samples",
    [[0, 2, 2, 0, 1, 0, 3, 1], [2, 2, 0, 1, 0, 1], [2, 2, 0, 1, 0, -1], [3, 4, 1, 2, -4]],
)
@pytest.mark.parametrize("n_imfs", [1, 3])
def test_simulated_end_rules_equal_cpu(simulator, samples, n_imfs):
    assert_devices_agree(emd, samples, n_imfs)


@pytest.mark.parametrize("n_times", [2048, 2049])
def test_simulated_splines_span_several_tiles(simulator, n_times):
    noise = np.random.default_rng(0).normal(size=n_times)
    most_extrema = (-1.0) ** np.arange(n_times) * (5 + noise)
    assert_devices_agree(emd, [noise, most_extrema], 2, n_sifts=2)


@pytest.mark.parametrize("method", [eemd, ceemdan, iceemdan])
def test_simulated_ensembles_equal_cpu(simulator, method):
    x = [np.random.default_rng(0).normal(size=30), np.arange(30), np.ones(30)]
    assert_devices_agree(method, x, 5, 2)


def test_simulated_result_is_independent_of_schedule_and_memory(simulator, monkeypatch):
    x = np.round(2 * np.random.default_rng(1).normal(size=(5, 140)))
    expected = assert_devices_agree(ceemdan, x, 2, 2, n_sifts=2)
    simulator.reverse_threads, simulator.free_bytes = True, 250_000
    monkeypatch.setattr(_noise, "_CACHE_BYTES", 0)
    np.testing.assert_array_equal(ceemdan(x, 2, 2, n_sifts=2, device="cuda"), expected)
    assert_devices_agree(emd, x[0], 3)


def test_kernels_compile_for_hopper(monkeypatch):
    compiler = pytest.importorskip("numba_cuda_mlir")
    from numba_cuda_mlir import cuda, types

    from skdx.decomposition._cuda import _ensembles, _sifting

    monkeypatch.setattr(
        compiler.tools,
        "get_gpu_compute_capability",
        lambda as_type=str: (9, 0) if as_type is tuple else "sm_90",
    )
    matrix, cube, statuses = types.float64[:, ::1], types.float64[:, :, ::1], types.int8[::1]
    integer, flag = types.int64, types.boolean
    sifting = (matrix, matrix, statuses, integer, flag)
    signatures = {
        _sifting.sift_short_signals: sifting,
        _sifting.sift_long_signals: (
            *sifting,
            types.int32[:, :, ::1],
            *[cube] * 4,
            types.int8[:, :, ::1],
        ),
        _ensembles.advance_eemd: (*[matrix] * 5, statuses, cube, integer),
        _ensembles.start_ceemdan_stage: (
            *(matrix, cube, matrix, integer, types.float64, flag, matrix, statuses),
        ),
        _ensembles.finish_ceemdan_stage: (*[matrix] * 3, statuses, cube, integer, flag, flag),
    }
    for kernel, signature in signatures.items():
        ptx, _ = cuda.compile_ptx(kernel, signature, cc=(9, 0))
        assert ".entry" in ptx
