import dataclasses

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline

from skdx import comparison, config, tuning
from skdx.registry import Store, format_serve_command
from skdx.report import write_comparison_report, write_tune_report

LABELS = ["normal", "<b>", "$x^$", "=1+1", "断齿"]
FOREST = {"recipe": "forest", "params": {"clf__n_estimators": 5}}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    directory, rng, rows = tmp_path_factory.mktemp("data"), np.random.default_rng(0), []
    for number in range(6 * len(LABELS)):
        kind = number % len(LABELS)
        tone = np.sin(0.5 * (1 + kind) * np.arange(1024))
        np.save(directory / f"={number}.npy", tone + rng.normal(0, 0.1, 1024))
        rows.append((f"={number}.npy", LABELS[kind], 1000, number % 2))
    manifest = pd.DataFrame(rows, columns=["path", "label", "fs", "rig"])
    manifest.to_csv(directory / "manifest.csv", index=False)
    return {"path": str(directory), "length": 256, "step": 256}


@pytest.fixture(scope="module")
def tuned(data, store):
    space = {"features__n_fft": [64, 128], "clf__random_state": [1, 2]}
    table = {"data": data, "trials": 4, "models": {"<i>trees": FOREST | {"space": space}}}
    return tuning.tune(config.parse(table, tuning.Study, "test"), "rig", store=store, workers=1)


def test_tune_report_is_logged_and_preserves_matplotlib_state(tuned, store, parse_report):
    with plt.rc_context({"text.usetex": True}):
        settings, figures = dict(plt.rcParams.copy()), plt.get_fignums()
        path = write_tune_report(tuned, store=store)
        assert (dict(plt.rcParams.copy()), plt.get_fignums()) == (settings, figures)
    assert path == store.folder / "reports" / "rig.html"
    page = parse_report(path)
    score, _, baseline, _ = page.get_row("Macro-F1")
    assert (score, baseline) == tuple(
        f"{scores['macro_f1']:.3f}" for scores in (tuned.scores, tuned.baseline_scores)
    )
    assert {"<b>", "$x^$", "断齿"} <= page.figure_texts[0]
    assert "model <i>trees" in page and "Simulated" not in page
    assert format_serve_command(store, "rig") in page
    assert len(page.tables["trials.csv"]) == 4
    assert tuned.scope in page
    assert page.get_row("<i>trees")[:3] == [
        "complete",
        f"{tuned.score:.3f}",
        f"{tuned.candidates['brier'].item():.3f}",
    ]
    effect = tuned.effects.set_index("parameter").loc["features__n_fft"]
    assert f"{effect['low']:.3f} to {effect['high']:.3f}" in page
    logged = {
        file.path
        for directory in (None, "figures")
        for file in store.open_client().list_artifacts(tuned.run_id, directory)
    }
    assert {"report.html", "figures/confusion.svg", "figures/grid.svg"} <= logged


def test_missed_faults_are_listed_first(tuned, store, tmp_path, parse_report):
    labels, predicted = tuned.data.y[tuned.split.test], tuned.y_true.to_numpy().copy()
    predicted[labels == "normal"] = predicted[labels == "<b>"][0]
    missed = np.flatnonzero(labels == "$x^$")[0]
    predicted[missed] = 0
    worse = dataclasses.replace(tuned, y_pred=predicted, scores=tuned.scores | {"macro_f1": 0.1})
    page = parse_report(write_tune_report(worse, tmp_path / "r.html", store=store))
    recording = tuned.data.meta["recording"].iloc[tuned.split.test[missed]]
    first, second, *_ = page.tables["mistakes.csv"].to_numpy().tolist()
    assert first == [f"'{recording}", "$x^$", "normal", 1, 4]
    assert second[1:] == ["normal", "<b>", 4, 4]
    assert page.get_row(recording) == ["$x^$", "normal", "1", "4"]
    assert "baseline has a higher macro-F1" in page


class Diverging(DummyClassifier):
    def fit(self, X, y):
        raise FloatingPointError("The loss became nan.")


def test_comparison_report_shows_subsets_grids_and_failures(data, store, parse_report):
    models = {
        "=1+1 <b>": FOREST,
        "bins": FOREST | {"grid": {"features__n_fft": [64, 128]}},
    }
    table = {"name": "../a", "data": data, "models": models, "seeds": [0], "each": ["rig"]}
    study = config.parse(table, comparison.Study, "test")
    broken = {"broken": lambda seed: make_pipeline(Diverging())}
    result = comparison.compare(study, pipelines=broken, store=store)
    path = write_comparison_report(result, store=store)
    assert path.parent == store.folder / "reports"
    page = parse_report(path)
    assert page.get_row("=1+1 <b>")[0] == f"{result.summary['mean'].iloc[0]:.3f}"
    assert page.get_row("broken")[0] == "–" and "The loss became nan" in page
    assert {"=1+1 <b>", "no score"} <= page.figure_texts[0]
    assert sum("n_fft" in texts for texts in page.figure_texts) == 2
    assert page.tables["summary.csv"]["model"][0] == "'=1+1 <b>"
    assert "report.html" in {
        file.path for file in store.open_client().list_artifacts(result.run_id)
    }
