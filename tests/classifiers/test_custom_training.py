"""A user's torch module, and skorch callbacks."""

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from skorch import callbacks
from torch import nn

import skdx
from skdx import DualAttentionClassifier, InputError
from skdx.classifiers import ModuleClassifier

SMALL_PARAMS = {"max_epochs": 3, "min_batches": 2, "refit_epochs": 0}
TIME = np.arange(160) + np.arange(30)[:, None]
X, Y = np.sin([*(0.2 * TIME), *(1.5 * TIME)]), np.repeat(["slow", "fast"], 30)
TABLE = np.abs(np.fft.rfft(X[:, :16]))


class SpectrumNetwork(nn.Module):
    """It has a lazy layer, a frozen parameter and a tensor outside its state dict."""

    def __init__(self, n_channels, n_outputs, width=8):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(()), requires_grad=False)
        self.offset = torch.ones(())
        self.layers = nn.Sequential(nn.LazyLinear(width), nn.ReLU(), nn.Linear(width, n_outputs))

    def forward(self, x):
        return self.layers((self.gain * torch.fft.rfft(x).abs() + self.offset).log().flatten(1))


def test_module_classifier_trains_tunes_and_saves(tmp_path):
    classifier = ModuleClassifier(module=SpectrumNetwork, **SMALL_PARAMS | {"min_batches": 16})
    search = GridSearchCV(Pipeline([("clf", classifier)]), {"clf__module__width": [12]}, cv=2)
    pipeline = search.fit(X, Y).best_estimator_
    assert pipeline.get_params()["clf__module__width"] == 12
    assert pipeline["clf"].weights_["layers.2.weight"].shape == (2, 12)
    assert pipeline.score(X, Y) == 1
    skdx.save_model(pipeline, tmp_path)
    with pytest.raises(InputError, match=r"does not trust: .*SpectrumNetwork"):
        skdx.load_model(tmp_path)
    loaded = skdx.load_model(tmp_path, trusted=[SpectrumNetwork])
    np.testing.assert_array_equal(loaded.predict_proba(X), pipeline.predict_proba(X))


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (None, "must be a torch module's class"),
        (nn.Linear(1, 2), "not an instance"),
        (lambda n_in, n_out: nn.Conv1d(n_in, n_out, 1), r"\(2, 2\), but returned \(2, 2, 120\)"),
    ],
)
def test_invalid_module_raises_input_error(module, message):
    with pytest.raises(InputError, match=message):
        ModuleClassifier(module=module).fit(X, Y)


def fit_with_callbacks(*callback_list, **params):
    classifier = DualAttentionClassifier(callbacks=list(callback_list), **SMALL_PARAMS | params)
    return clone(classifier).fit(TABLE, Y)


def test_passive_callback_does_not_change_training():
    expected = DualAttentionClassifier(**SMALL_PARAMS).fit(TABLE, Y).predict_proba(TABLE)
    classifier = fit_with_callbacks(callbacks.EpochTimer())
    assert classifier.history_[0]["dur"] > 0
    np.testing.assert_allclose(classifier.predict_proba(TABLE), expected, atol=1e-3)


def test_early_stopping_callback_ends_fit_without_keyboard_interrupt():
    stopping = callbacks.EarlyStopping(patience=2, threshold=100, threshold_mode="abs")
    assert len(fit_with_callbacks(stopping, max_epochs=9).history_) == 3


@pytest.mark.parametrize(("on_train", "use_caching"), [(0, 1), (1, 1), (0, 0)])
def test_epoch_scoring_callback_matches_recorded_accuracy(on_train, use_caching):
    scoring = callbacks.EpochScoring("accuracy", False, on_train, "score", use_caching=use_caching)
    for record in fit_with_callbacks(scoring).history_:
        assert record["score"] == record["train_accuracy" if on_train else "valid_accuracy"]


def test_lr_scheduler_callback_needs_constant_schedule():
    scheduler = callbacks.LRScheduler("ExponentialLR", gamma=0.5)
    history = fit_with_callbacks(scheduler, schedule="constant").history_
    assert [record["learning_rate"] for record in history] == pytest.approx([4e-3, 2e-3, 1e-3])
    with pytest.raises(InputError, match="schedule='constant'"):
        fit_with_callbacks(scheduler)


def test_checkpoint_callback_saves_best_epoch(tmp_path):
    classifier = fit_with_callbacks(callbacks.Checkpoint(dirname=tmp_path))
    weights = torch.load(tmp_path / "params.pt")
    np.testing.assert_array_equal(weights["output.weight"], classifier.weights_["output.weight"])


def test_freezer_and_gradient_callbacks_take_effect():
    frozen = fit_with_callbacks(callbacks.Freezer("output.*"), refit_epochs=1)
    clipped = fit_with_callbacks(callbacks.GradientNormClipping(0), weight_decay=0)
    trained = fit_with_callbacks()
    np.testing.assert_array_equal(frozen.weights_["output.bias"], clipped.weights_["output.bias"])
    assert not np.array_equal(frozen.weights_["output.bias"], trained.weights_["output.bias"])


def test_auto_device_uses_cuda_only_for_signals(monkeypatch):
    on_features = DualAttentionClassifier(**SMALL_PARAMS).fit(TABLE, Y)
    on_signals = ModuleClassifier(module=SpectrumNetwork, device="cpu", **SMALL_PARAMS).fit(X, Y)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert on_features._select_device().type == "cpu"
    assert on_features.set_params(device="cuda")._select_device().type == "cuda"
    assert on_signals.set_params(device="auto")._select_device().type == "cuda"
