import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from skdx import EMDTransformer, InputError
from skdx.features import ModeFeatures
from skdx.windows import as_frame

TIME = np.arange(1000) / 1000
FAST, SLOW = np.sin(2 * np.pi * 80 * TIME), np.sin(2 * np.pi * 5 * TIME)


def test_mode_features_name_each_channels_modes_at_each_rows_sampling_rate():
    X = as_frame([np.array([FAST + 2 * SLOW, 3 * SLOW])] * 2, fs=[1000, 2000])
    features = ModeFeatures(n_channels=2).set_output(transform="pandas")
    table = make_pipeline(EMDTransformer(2), features).fit_transform(X)
    assert table.shape == (2, 2 * 3 * 29)
    assert table.ch0_mode1_peak1_hz.tolist() == [80, 160]
    assert table.ch1_mode1_peak1_hz.tolist() == [5, 10]
    assert table.ch0_mode1_energy_fraction[0] == pytest.approx(0.2, abs=0.02)
    assert table.ch1_mode1_energy_fraction[0] == pytest.approx(1, abs=0.02)


def test_mode_features_refuse_indivisible_channel_count():
    with pytest.raises(InputError, match="3 modes, which is not a multiple of n_channels=2"):
        ModeFeatures(2, fs=1000).fit([[FAST, SLOW, SLOW]])
