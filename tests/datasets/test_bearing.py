import numpy as np
import pytest

from skdx import dsp
from skdx.datasets import make_bearing


@pytest.mark.parametrize("label", ["inner_race", "outer_race", "ball"])
def test_make_bearing_impacts_occur_at_defect_frequency(label):
    recordings = make_bearing(6, elements=11, diameter_ratio=0.15)
    expected = {"inner_race": 6.325, "outer_race": 4.675, "ball": 6.517}[label]
    found = []
    for i in np.flatnonzero(recordings.meta["label"] == label):
        signal = recordings.read(i)
        hz, amplitude = dsp.envelope_spectrum(signal.data[0], signal.fs)
        orders = hz * 60 / recordings.meta["rpm"].iloc[i]
        between = (orders > 3) & (orders < 9) & (np.abs(orders - np.rint(orders)) > 0.1)
        found.append(orders[between][amplitude[between].argmax()])
    assert np.median(found) == pytest.approx(expected, rel=0.01)
