"""``skdx compare``."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from skdx import progress
from skdx.cli._console import ConsoleReporter
from skdx.errors import InputError, suggest


def compare(
    studies: Annotated[list[Path], typer.Argument(help="Study files (TOML), run in turn.")],
    data: Annotated[
        Path | None, typer.Option(help="A data directory to use in place of the study's.")
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="Run only this model of the study; may be repeated.")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, max=100, help="Repeat with this many seeds.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Threads for decomposition.", show_default="all")
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Fit again what the store holds already.")
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(help="Where to write the HTML report.", show_default="in the store"),
    ] = None,
) -> None:
    """Compare models on the same splits, over several seeds. It resumes where it stopped."""
    from skdx import comparison
    from skdx.registry import Store, format_ui_command
    from skdx.report import write_comparison_report

    if report and (len(studies) > 1 or report.is_dir() or not report.parent.is_dir()):
        raise InputError("--report takes one study, and a file in a directory that exists.")
    chosen = []
    for study in map(comparison.Study.from_toml, studies):
        models = study.models
        if unknown := [name for name in model or () if name not in models]:
            hint = suggest(unknown[0], models)
            raise InputError(f"{study.name} has no model {unknown[0]!r}. {hint}")
        models = {name: models[name] for name in model or models}
        if seeds:
            repeats = list(range(seeds))
            models = {name: dataclasses.replace(m, seeds=repeats) for name, m in models.items()}
        source = study.data
        if data:
            source = dataclasses.replace(source, path=str(data), simulate=None, options={})
        chosen.append(dataclasses.replace(study, data=source, models=models))

    store = Store()
    with progress.use_reporter(ConsoleReporter()):
        for study in chosen:
            try:
                result = comparison.compare(study, store=store, n_jobs=workers or -1, fresh=fresh)
            except KeyboardInterrupt:
                progress.log_message(
                    "Stopped. Finished fits are kept, and the same command resumes."
                )
                raise typer.Exit(130) from None
            progress.log_message(f"\n{comparison.describe(result)}\n")
            progress.log_message(f"Report: {write_comparison_report(result, report, store=store)}")
        progress.log_message(f"Browse: {format_ui_command(store)}")
