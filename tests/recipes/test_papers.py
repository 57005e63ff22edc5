"""The two papers' pipelines, from signals to predictions."""

import numpy as np
import pytest

from skdx import (
    AdaptivePCA,
    AttentionBiLSTMClassifier,
    CEEMDANFeatures,
    DualAttentionClassifier,
    recipes,
)
from skdx.datasets import make_coupling, make_gearbox


def test_emd_attention_classifies_couplings_of_new_recordings():
    train, new = (make_coupling(8, duration=10, random_state=s).windows(256, 128) for s in (0, 1))
    pipeline = recipes.emd_attention(compact=True).set_params(
        clf__max_epochs=6, clf__refit_epochs=2
    )
    pipeline.fit(train.X, train.y, clf__groups=train.groups)
    assert pipeline["clf"].n_channels_in_ == 3
    assert pipeline.score(new.X, new.y) > 0.7  # chance is 0.25


def test_ceemdan_dual_attention_predicts_compound_faults_of_new_recordings():
    labels = ["normal", "missing_tooth", "inner_race", "missing_tooth+inner_race"]
    train, new = (
        make_gearbox(6, duration=2, labels=labels, random_state=seed).windows(4096, 4096)
        for seed in (0, 1)
    )
    pipeline = recipes.ceemdan_dual_attention().set_params(features__n_trials=4, clf__max_epochs=6)
    pipeline.fit(train.X, train.faults, clf__groups=train.groups)
    assert pipeline.classes_.tolist() == list(train.faults)
    assert pipeline.score(new.X, new.faults) > 0.6  # chance is 0.25


@pytest.mark.parametrize(
    ("recipe", "network"),
    [
        (recipes.emd_attention, AttentionBiLSTMClassifier),
        (recipes.ceemdan_dual_attention, DualAttentionClassifier),
    ],
)
def test_paper_settings_train_on_arrays(recipe, network):
    pipeline = recipe(fs=1000, paper=True, random_state=3)
    assert pipeline["clf"].get_params() == network.paper(random_state=3).get_params()
    X = np.random.default_rng(0).normal(size=(6, 2, 256))
    pipeline.set_params(clf__max_epochs=1, clf__min_batches=1).fit(X, list("aabbcc"))
    assert pipeline.predict_proba(X).shape == (6, 3)


def test_paper_recipe_has_the_default_features_and_pca():
    pipeline = recipes.ceemdan_dual_attention(paper=True)
    assert pipeline["features"].get_params() == CEEMDANFeatures().get_params()
    assert pipeline["pca"].get_params() == AdaptivePCA().get_params()
