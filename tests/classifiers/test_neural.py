"""Behaviour that all neural classifiers share."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdx import AttentionBiLSTMClassifier, DualAttentionClassifier, InputError
from skdx.classifiers import CNNClassifier, CNNLSTMClassifier, LSTMClassifier, ResNetRFAClassifier
from skdx.nn._batches import RandomCrops
from skdx.windows import as_frame

SMALL_PARAMS = {"max_epochs": 1, "min_batches": 1, "refit_epochs": 0}
SIGNAL_CLASSIFIERS = [
    AttentionBiLSTMClassifier(compact=True),
    CNNClassifier(),
    LSTMClassifier(),
    CNNLSTMClassifier(),
    ResNetRFAClassifier(),
]


def make_tones(n_rows=60, length=160, seed=0):
    """Windows with a slow tone, a fast one or both, at random phases in noise."""
    rng = np.random.default_rng(seed)
    faults = pd.DataFrame(
        np.resize([[1, 0], [0, 1], [1, 1]], (n_rows, 2)), columns=["slow", "fast"]
    )
    waves = np.sin([[0.2], [1.7]] * np.arange(length) + rng.uniform(0, 7, (n_rows, 2, 1)))
    X = (faults.to_numpy()[..., None] * waves).sum(axis=1) + rng.normal(0, 0.1, (n_rows, length))
    return X, np.resize(["slow", "fast", "both"], n_rows), faults


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    y = np.repeat(["a", "b", "c"], 20)
    return rng.normal(size=(60, 6)) + 3 * np.eye(6)[np.repeat([0, 1, 2], 20)], y


@pytest.fixture
def trained_rows(monkeypatch):
    """The rows of each training epoch."""
    epoch_rows, iterate = [], RandomCrops.__iter__
    monkeypatch.setattr(
        RandomCrops,
        "__iter__",
        lambda self: epoch_rows.append(set(self.dataset.rows)) or iterate(self),
    )
    return epoch_rows


@parametrize_with_checks(
    [
        clone(model).set_params(**SMALL_PARAMS)
        for model in [DualAttentionClassifier(), *SIGNAL_CLASSIFIERS]
    ]
)
def test_scikit_learn_checks(estimator, check):
    if check.func.__name__ in ("check_classifiers_train", "check_classifiers_classes"):
        # These two ask for a score. ResNet-RFA's many running variances take longest to settle.
        steps = 80 if isinstance(estimator, ResNetRFAClassifier) else 20
        estimator = clone(estimator).set_params(
            min_batches=steps, batch_size=16, learning_rate=0.01
        )
    check(estimator)


@pytest.mark.parametrize("model", SIGNAL_CLASSIFIERS, ids=lambda model: type(model).__name__)
def test_signal_classifiers_learn_labels_and_faults(model):
    model = clone(model).set_params(max_epochs=2, min_batches=20, refit_epochs=0, batch_size=16)
    (X, y, faults), (new, *_) = make_tones(), make_tones(seed=1)
    assert model.fit(X, y).score(new, y) > 0.9
    assert model.set_params(learning_rate=0.01).fit(X, faults).score(new, faults) > 0.9
    assert model.multilabel_
    assert model.classes_.tolist() == ["slow", "fast"]


def test_dual_attention_learns_compound_faults_in_any_units():
    rng = np.random.default_rng(0)
    faults = rng.random((400, 3)) < 0.5
    X = np.hstack([4 * faults + rng.normal(size=(400, 3)), rng.normal(size=(400, 9))])
    X = np.hstack([X * np.logspace(-6, 6, 12), np.full((400, 1), 0.1)])
    model = DualAttentionClassifier(max_epochs=5, refit_epochs=0).fit(X[:300], faults[:300])
    assert model.score(X[300:], faults[300:]) > 0.8


def test_one_fault_column_is_an_indicator(table):
    X, y = table
    model = DualAttentionClassifier(**SMALL_PARAMS).fit(X, pd.DataFrame({"crack": y == "a"}))
    assert model.classes_.tolist() == ["crack"]
    assert model.predict(X).shape == model.predict_proba(X).shape == (60, 1)


def test_random_state_is_reproducible_and_preserves_global_rng(table):
    before = torch.get_rng_state()
    model = DualAttentionClassifier(**SMALL_PARAMS)
    first, again, other = (
        model.set_params(random_state=seed).fit(*table).predict_proba(table[0])
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(before, torch.get_rng_state())


def test_training_stops_and_restores_its_best_epoch(table):
    X, y = table[0], np.random.default_rng(0).permutation(table[1])
    held_out = np.arange(60) % 3 == 0
    model = DualAttentionClassifier(patience=3, min_batches=8, schedule="constant")
    losses = [record["valid_loss"] for record in model.fit(X, y, validation=held_out).history_]
    assert model.best_epoch_ == np.argmin(losses) + 1 == len(losses) - 3
    assert log_loss(y[held_out], model.predict_proba(X[held_out])) == pytest.approx(
        min(losses), 1e-4
    )


def test_validation_rows_are_never_trained_on(table, trained_rows):
    X, y = table
    held_out = np.arange(60) % 4 == 0
    model = DualAttentionClassifier(**SMALL_PARAMS | {"refit_epochs": 2})
    first = model.fit(X, y, validation=held_out).predict_proba(X)
    assert trained_rows == [set(np.flatnonzero(~held_out))]
    corrupted = np.where(held_out[:, None], 100.0, X)
    assert np.array_equal(model.fit(corrupted, y, validation=held_out).predict_proba(X), first)


def test_inner_split_holds_out_whole_recordings_then_refits_on_all(table, trained_rows):
    groups = np.arange(60) // 20 * 4 + np.arange(60) % 4
    DualAttentionClassifier(**SMALL_PARAMS | {"refit_epochs": 1}).fit(*table, groups=groups)
    train, refit = trained_rows
    held_out = sorted(refit - train)
    assert len(refit) == 60
    assert len(set(groups[held_out])) == 3
    assert not set(groups[held_out]) & set(groups[sorted(train)])


def test_without_groups_the_end_of_each_class_is_held_out(table, trained_rows):
    DualAttentionClassifier(**SMALL_PARAMS).fit(*table)
    assert trained_rows == [{row for row in range(60) if row % 20 < 15}]


@pytest.mark.parametrize("routing", [False, True])
def test_grid_search_routes_groups(table, trained_rows, routing):
    groups = np.arange(60) % 4
    pipeline = Pipeline([("clf", DualAttentionClassifier(**SMALL_PARAMS))])
    search = GridSearchCV(pipeline, {"clf__batch_size": np.array([8, 16])}, cv=GroupKFold(2))
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(*table, groups=groups, **({} if routing else {"clf__groups": groups}))
    assert len(set(groups[sorted(trained_rows[-1])])) == 3


def test_keyboard_interrupt_leaves_classifier_unfitted(table):
    def interrupt(epoch, record):
        assert record["epoch"] == epoch
        if epoch == 2:
            raise KeyboardInterrupt

    model = DualAttentionClassifier(**SMALL_PARAMS).fit(*table).set_params(max_epochs=5)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*table, on_epoch=interrupt)
    with pytest.raises(NotFittedError):
        model.predict(table[0])


def test_divergence_is_an_error(table):
    with pytest.raises(FloatingPointError, match="lower learning_rate"):
        DualAttentionClassifier(learning_rate=1e30, min_batches=4).fit(*table)


def test_paper_schedule_falls_tenfold_every_ten_epochs():
    X, y, _ = make_tones(6, 8)
    model = AttentionBiLSTMClassifier.paper(
        compact=True, max_epochs=21, min_batches=1, validation_fraction=0
    )
    learning_rates = [record["learning_rate"] for record in model.fit(X, y).history_]
    assert learning_rates == pytest.approx([1e-4] * 10 + [1e-5] * 10 + [1e-6])


def test_gradients_are_clipped(table, monkeypatch):
    norms, step = [], torch.optim.AdamW.step

    def record_norm(self):
        norms.append(
            torch.nn.utils.get_total_norm([p.grad for p in self.param_groups[0]["params"]])
        )
        step(self)

    monkeypatch.setattr(torch.optim.AdamW, "step", record_norm)
    DualAttentionClassifier(**SMALL_PARAMS, clip_norm=0.01).fit(*table)
    assert [float(norm) for norm in norms] == pytest.approx([0.01, 0.01], rel=1e-3)


def test_compact_form_has_under_a_tenth_of_the_parameters():
    X, y = np.random.default_rng(0).normal(size=(10, 3, 8)), np.arange(10)
    full, compact = (
        AttentionBiLSTMClassifier(**SMALL_PARAMS, compact=compact).fit(X, y).n_parameters_
        for compact in (False, True)
    )
    assert compact < full / 10


@pytest.fixture(scope="module")
def fitted():
    X, y, _ = make_tones()
    return AttentionBiLSTMClassifier(compact=True, **SMALL_PARAMS).fit(as_frame(X, fs=1000), y)


def test_probabilities_are_independent_of_batch_thread_and_pickling(fitted):
    signals = [make_tones(1, length, seed=length)[0][0] for length in (120, 160, 333, 40_000)]
    batched = fitted.predict_proba(as_frame(signals))
    copy = pickle.loads(pickle.dumps(fitted))
    with ThreadPoolExecutor(4) as threads:
        separate = list(threads.map(lambda signal: copy.predict_proba(as_frame([signal])), signals))
    # CUDA picks its kernels, and so its rounding, by the size of the batch.
    atol = 1e-5 if torch.cuda.is_available() else 1e-6
    np.testing.assert_allclose(np.vstack(separate), batched, atol=atol)


def test_every_segment_of_a_long_window_affects_probabilities(fitted):
    signals = np.tile(make_tones(1, 1000)[0], (4, 1))
    for row, start in enumerate([0, 500, 980], 1):
        signals[row, start : start + 20] += 5
    probabilities = fitted.predict_proba(as_frame(signals))
    assert (np.abs(probabilities[1:] - probabilities[0]).max(axis=1) > 1e-5).all()


def test_probabilities_are_invariant_to_offset(fitted):
    X = make_tones(3)[0]
    np.testing.assert_allclose(fitted.predict_proba(X + 5), fitted.predict_proba(X), atol=1e-5)


def test_extreme_input_gives_finite_probabilities(fitted):
    assert np.isfinite(fitted.predict_proba(make_tones(3)[0] * [[1e150], [1e-150], [0]])).all()


def test_incompatible_signals_raise_input_error(fitted):
    X = make_tones(2)[0]
    with pytest.raises(InputError, match=r"Row 1: .*fs=2000.*1000 Hz"):
        fitted.predict(as_frame(X, fs=[1000, 2000]))
    with pytest.raises(InputError, match=r"Row 1: .*50 samples; at least 120"):
        fitted.predict(as_frame([X[0], X[1, :50]]))
    with pytest.raises(InputError, match="takes features"):
        DualAttentionClassifier().fit(as_frame(X), [0, 1])


def test_layers_and_attention_can_be_inspected(fitted, table):
    X = make_tones(5)[0]
    layers = fitted.layer_outputs(X)
    assert list(layers) == ["input", "attention", "convolution", "lstm", "dense", "logits"]
    np.testing.assert_allclose(torch.tensor(layers["logits"]).softmax(1), fitted.predict_proba(X))
    dual = DualAttentionClassifier(**SMALL_PARAMS).fit(np.tile(table[0], 8), table[1])
    heads, attentions = fitted.attention_weights(X), dual.attention_weights(np.tile(table[0], 8))
    assert heads["head 4"].shape == X.shape
    assert list(attentions) == ["general", "compound"]
    for weights in (heads | attentions).values():
        np.testing.assert_allclose(weights.sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize(
    "change",
    [{"alpha": 0}, {"beta": 0}, {"attention": False}, {"contrast": "own_output"}, {"margin": 0}],
)
def test_each_ablation_switch_changes_the_model(table, change):
    X, faults = np.tile(table[0], 8), np.resize([[1, 0, 1], [0, 1, 1], [0, 0, 0]], (60, 3))
    full, ablated = (
        DualAttentionClassifier(**SMALL_PARAMS, **options).fit(X, faults).predict_proba(X)
        for options in ({}, change)
    )
    assert not np.array_equal(full, ablated)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"batch_size": 1}, {}, "batch_size must be an integer >= 2"),
        ({"alpha": float("nan")}, {}, "alpha must be"),
        ({"contrast": "literal"}, {}, "'same_output' or 'own_output'"),
        ({"device": "cuda:99"}, {}, "not available"),
        ({}, {"y": ["a"] * 60}, "one class"),
        ({}, {"y": ["a", "b"]}, "each of 60 rows"),
        ({}, {"y": ["a", None] * 30}, "Row 1: y is NaN"),
        ({}, {"y": pd.Series(["a", 1] * 30)}, "mixes text and numbers"),
        ({}, {"y": np.full((60, 2), 2)}, "only 0 and 1"),
        ({}, {"groups": [1, 2]}, "groups"),
        ({}, {"validation": [1, 2, 3]}, "boolean mask"),
        ({}, {"validation": np.ones(60, bool)}, "leaves some to train on"),
    ],
)
def test_invalid_input_raises_input_error(table, options, arguments, message):
    with pytest.raises(InputError, match=message):
        DualAttentionClassifier(**options).fit(**{"X": table[0], "y": table[1]} | arguments)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(
    "network",
    [*SIGNAL_CLASSIFIERS, AttentionBiLSTMClassifier(), DualAttentionClassifier()],
    ids=lambda network: type(network).__name__,
)
@pytest.mark.parametrize("multilabel", [False, True])
def test_cuda_model_gives_same_probabilities_on_cpu(network, multilabel, monkeypatch):
    X, labels, faults = make_tones()
    y = faults if multilabel else labels
    if isinstance(network, DualAttentionClassifier):
        X = np.abs(np.fft.rfft(X))
    model = clone(network).set_params(max_epochs=6, device="cuda").fit(X, y)
    assert model.score(X, y) > 0.9
    on_cuda = model.predict_proba(X)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    moved = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(moved.predict_proba(X), on_cuda, atol=1e-3)
