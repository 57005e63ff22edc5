"""A comparison as plain text."""

from skdx.comparison._result import Comparison

_FORMATS = {
    "mean": "{:.4f}",
    "std": "{:.4f}",
    "seeds": "{:.0f}",
    "p": "{:.2g}",
    "low": "{:.3f}",
    "high": "{:.3f}",
    "validation": "{:.4f}",
    "accuracy": "{:.4f}",
    "macro_recall": "{:.4f}",
    "macro_f1": "{:.4f}",
    "compound_accuracy": "{:.4f}",
    "missed_rate": "{:.4f}",
    "seconds": "{:.1f}",
    "kB": "{:,.0f}",
}


def describe(result: Comparison) -> str:
    """Format the summary and the F1 of each fault, as two tables with a legend."""
    study, summary = result.study, result.summary
    summary = summary.assign(kB=summary["size"] / 1000).drop(columns=study.metric)
    shown = summary.reindex(columns=list(_FORMATS)).dropna(axis=1, how="all")
    shown = shown.apply(lambda column: column.map(_FORMATS[column.name].format, na_action="ignore"))
    tables = [shown.rename(columns={"compound_accuracy": "compound", "missed_rate": "missed"})]
    if len(result.fault_scores):
        tables.append(result.fault_scores["f1"].unstack("fault").reindex(summary.index))
    texts = [
        (table if study.each else table.droplevel("subset")).to_string(
            na_rep="-", float_format="{:.3f}".format, index_names=False
        )
        for table in tables
    ]
    source = "SIMULATED data" if result.data.simulated else f"the recordings in {result.data.name}"
    return "\n".join(
        [
            f"{study.name}: {study.metric} per test window, on {source}",
            texts[0],
            f"p: {result.test}, against {summary.index[0][1]}. low, high: 95% interval.",
            "accuracy: every fault right. missed: faulty called normal. seconds: CPU for one fit.",
            *(f"\nF1 of each class or fault\n{text}" for text in texts[1:]),
            *(
                f"{', '.join(filter(None, (fit.model, fit.subset)))}, fold {fit.fold}, "
                f"seed {fit.seed} diverged: {fit.error}"
                for fit in result.fits.dropna(subset="error").itertuples()
            ),
        ]
    )
