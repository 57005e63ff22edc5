import numpy as np
import pandas as pd
import pytest

from skdx.errors import InputError
from skdx.registry._request import read_request


@pytest.mark.parametrize("seed", range(20))
def test_missing_csv_header_is_detected(seed):
    rng = np.random.default_rng(seed)
    samples = (rng.normal(size=(2, 64)) * 10.0 ** rng.integers(-3, 4)).round(rng.integers(0, 9))
    samples = np.abs(samples).astype(int) if seed % 2 else samples
    pd.DataFrame(samples).to_csv("samples.csv", header=False, index=False)
    with pytest.raises(InputError, match="header"):
        read_request(pd.read_csv("samples.csv"))


HEADERS = [
    np.arange(12) / 6400,
    np.arange(1, 13),
    [f"sample_{i}" for i in range(12)],
    list("abcdefghijkl"),
]


@pytest.mark.parametrize("names", HEADERS)
def test_header_keeps_the_sample_order(names):
    frame = pd.DataFrame([np.arange(12.0)], columns=list(map(str, names)))
    assert read_request(frame).signal[0].tolist() == list(range(12))


@pytest.mark.parametrize("names", HEADERS)
@pytest.mark.parametrize("field", ["FS", "sample_rate", "RPM"])
def test_misnamed_setting_is_not_read_as_a_sample(names, field):
    frame = pd.DataFrame([np.arange(12.0)], columns=list(map(str, names)))
    with pytest.raises(InputError, match=f"unknown field '{field}'. Did you mean"):
        read_request(frame.assign(**{field: 100}))


def test_unknown_column_is_refused():
    with pytest.raises(InputError, match="unknown field 'id'"):
        read_request(pd.DataFrame([np.arange(12.0)]).assign(id=7))
    with pytest.raises(InputError, match="Did you mean 'signal'"):
        read_request(pd.DataFrame({"signals": [[1, 2, 3]], "fs": 10}))
