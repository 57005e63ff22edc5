import numpy as np
import pytest

from skdx import baselines
from skdx.catalog import NAMES
from skdx.datasets import make_gearbox

SMALL_PARAMS = {
    "clf__max_epochs": 1,
    "clf__min_batches": 1,
    "clf__refit_epochs": 0,
    "clf__n_estimators": 5,
    "features__n_trials": 2,
}


@pytest.mark.parametrize("name", [name for name in NAMES if hasattr(baselines, name)])
def test_baseline_fits_faults_from_raw_windows(name):
    labels = ["normal", "inner_race", "crack+inner_race"]
    data = make_gearbox(2, duration=0.2, labels=labels).windows(512, 512)
    pipeline = getattr(baselines, name)()
    pipeline.set_params(
        **{key: SMALL_PARAMS[key] for key in pipeline.get_params() if key in SMALL_PARAMS}
    )
    probabilities = pipeline.fit(data.X, data.faults).predict_proba(data.X)
    assert list(pipeline.classes_) == ["crack", "inner_race"]
    np.testing.assert_array_equal(pipeline.predict(data.X), probabilities >= 0.5)
