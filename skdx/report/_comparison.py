"""The report of ``skdx compare``."""

from __future__ import annotations

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skdx import metrics
from skdx.plots import ComparisonDisplay, GridDisplay, SweepDisplay, TrainingCurveDisplay
from skdx.plots.display import Display
from skdx.registry import Store
from skdx.report._mistakes import create_confusion_display
from skdx.report._page import Page

if TYPE_CHECKING:
    from skdx.comparison import Comparison

# Each costs two figures, and a grid may have hundreds of points.
_MAX_DETAILED_MODELS = 8


def write_comparison_report(
    result: Comparison, path: str | PathLike[str] | None = None, *, store: Store | None = None
) -> Path:
    """Write one HTML file on a comparison, and log it with its figures to the study's run.

    It shows the models' scores with their spread, each grid as a sweep or a heat map, the data and
    its split, and the mistakes and learning curves of the first eight models.

    Parameters
    ----------
    result : skdx.comparison.Comparison
    path : path, optional
        By default ``reports/compare-NAME.html`` in the store's directory.
    store : skdx.registry.Store, optional
        The one that holds the study.

    Returns
    -------
    Path
        The file.
    """
    page, study = Page(), result.study
    names = result.summary.index.unique("subset")
    subsets = [
        _describe_subset(result, name, page, f"-{n}" * (len(names) > 1))
        for n, name in enumerate(names, 1)
    ]
    context = {
        "result": result,
        "subsets": subsets,
        "folds": result.fits.drop_duplicates(["subset", "fold"]),
        "details": list(_describe_models(result, page)),
        "summary_csv": page.add_csv("summary", result.summary.reset_index()),
        "fits_csv": page.add_csv("fits", result.fits),
    }
    name, store = f"compare-{study.name}", store or Store()
    return page.publish(
        "comparison.html", path, context, name=name, store=store, run_id=result.run_id
    )


def _describe_subset(result: Comparison, name: str, page: Page, suffix: str) -> dict[str, Any]:
    metric, summary = result.study.metric, result.summary.loc[name]
    scores = result.scores[result.scores["subset"] == name]
    finished = [model for model in summary.index if (name, model) in result.predictions]
    faults = None
    if finished:
        faults = result.fault_scores["f1"].unstack("fault").loc[name].loc[finished]
        faults = faults.dropna(axis=1, how="all").rename_axis("Model").reset_index()
    return {
        "name": name,
        "summary": summary,
        "faults": faults,
        "guess": finished
        and _score_majority_label(result.predictions[name, finished[0]][0], metric),
        "figure": page.add_figure(f"scores{suffix}", ComparisonDisplay(scores, metric)),
        "grids": [
            (model, page.add_figure(f"grid{suffix}-{number}", display))
            for number, (model, display) in enumerate(_create_grid_displays(result, scores), 1)
        ],
    }


def _score_majority_label(y_true: Any, metric: str) -> tuple[str, float | None]:
    """Return the commonest test label, and the score of always answering it."""
    labels = pd.Series(metrics.row_labels(y_true))
    commonest = labels.mode()[0]
    answers = np.asarray(y_true)[[(labels == commonest).argmax()] * len(labels)]
    return commonest, metrics.scores(y_true, answers).get(metric)


def _create_grid_displays(
    result: Comparison, scores: pd.DataFrame
) -> Iterator[tuple[str, Display]]:
    """Yield, for each model with a grid, a sweep of one parameter or heat maps of two."""
    metric = result.study.metric
    for name, contender in result.study.models.items():
        varied = [key for key, values in contender.grid.items() if len(values) > 1]
        points = {
            title: point
            for title, (model_name, point) in result.points.items()
            if model_name == name
        }
        if len(varied) not in (1, 2):
            continue
        table = scores.join(pd.DataFrame(points, dtype=object).T, on="model", how="inner")
        shown = [metric, "compound_accuracy"] if len(varied) == 2 else [metric]
        for score in dict.fromkeys(shown):
            if score in table and table[score].notna().any():
                yield name, (SweepDisplay, GridDisplay)[len(varied) - 1](table, score, *varied)


def _describe_models(result: Comparison, page: Page) -> Iterator[dict[str, Any]]:
    """Yield the confusion matrix and curves of each model; of a grid, only its first point."""
    models = list(result.summary.index.unique("model"))
    first_points = {
        model_name: title for title, (model_name, _) in reversed(result.points.items())
    }.values()
    keys = [
        key for key in result.predictions if key[1] not in result.points or key[1] in first_points
    ]
    keys.sort(key=lambda key: models.index(key[1]))
    for number, key in enumerate(keys[:_MAX_DETAILED_MODELS], 1):
        curves = result.curves[key]
        yield {
            "title": ", ".join(filter(None, key[::-1])),
            "confusion": page.add_figure(
                f"confusion-{number}", create_confusion_display(*result.predictions[key])
            ),
            "curves": curves and page.add_figure(f"curves-{number}", TrainingCurveDisplay(curves)),
        }
