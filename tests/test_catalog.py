import pytest
from sklearn.pipeline import Pipeline

from skdx.catalog import NAMES, ModelSpec
from skdx.errors import InputError


@pytest.mark.parametrize("name", NAMES)
def test_every_recipe_ends_in_clf(name):
    pipeline = ModelSpec(name).build(fs=100, rpm=600)
    assert isinstance(pipeline, Pipeline)
    assert pipeline.steps[-1][0] == "clf"


def test_keywords_parameters_and_steps_are_set():
    params = {
        "compact": True,
        "emd__n_modes": 4,
        "emd": {"use": "VMDTransformer", "bands": True},
        "clf": {"batch_size": 8},
        "outliers": "passthrough",
    }
    pipeline = ModelSpec("emd_attention", params).build(random_state=7)
    assert (pipeline["emd"].n_modes, pipeline["emd"].bands) == (4, True)
    classifier = pipeline["clf"]
    assert (classifier.compact, classifier.batch_size, classifier.random_state) == (True, 8, 7)
    assert pipeline["outliers"] == "passthrough"


@pytest.mark.parametrize(
    ("recipe", "params", "message"),
    [
        ("forrest", {}, "Did you mean 'forest'"),
        ("forest", {"clf__n_estimator": 5}, "Did you mean 'clf__n_estimators'"),
        ("emd_attention", {"emd": {"use": "VMD Transformer"}}, "Did you mean 'VMDTransformer'"),
        ("emd_attention", {"emd": "VMDTransformer"}, "takes a table"),
    ],
)
def test_invalid_settings_raise(recipe, params, message):
    with pytest.raises(InputError, match=message):
        ModelSpec(recipe, params).build()
