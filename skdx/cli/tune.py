"""``skdx tune``."""

import dataclasses
import re
import signal
from pathlib import Path
from typing import Annotated, Any

import typer

from skdx import progress
from skdx.cli._console import ConsoleReporter
from skdx.errors import InputError


def tune(
    study: Annotated[
        Path | None, typer.Argument(help="A study file (TOML). The options override it.")
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            help="A directory of labelled recordings, or a table of windows.",
            show_default="a simulated gearbox",
        ),
    ] = None,
    fs: Annotated[
        float | None,
        typer.Option(
            help="The sampling rate in hertz: to resample to, or of files that state none."
        ),
    ] = None,
    rpm: Annotated[
        float | None, typer.Option(help="The shaft's speed, for recordings that state none.")
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(help="For a table with a window on each row: its labels' file or column."),
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The manifest column that identifies the specimen."),
    ] = None,
    healthy: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The healthy class, if its name is not a usual one."),
    ] = None,
    trials: Annotated[
        int | None, typer.Option(min=1, help="The study's total, counting earlier runs.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Cores to use.", show_default="all")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Use the workers of the Dask scheduler at this address.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(help="The registered model's name.", show_default="the data's or the study's"),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Another seed begins another study.")] = None,
    report: Annotated[
        Path | None,
        typer.Option(help="Where to write the HTML report.", show_default="in the store"),
    ] = None,
) -> None:
    """Select, score, refit and register a model. The same command resumes a study."""
    import optuna

    from skdx import tuning
    from skdx.registry import Store

    if report and (report.is_dir() or not report.parent.is_dir()):
        raise InputError(f"--report {report} must be a file in a directory that exists.")
    settings = tuning.Study.from_toml(study) if study else tuning.Study()
    source = settings.data
    if data:
        source = dataclasses.replace(source, path=str(data), simulate=None, options={})
    source = _apply_options(
        source, fs=fs, rpm=rpm, labels=labels, group_column=group, healthy_label=healthy
    )
    settings = _apply_options(settings, data=source, trials=trials)
    if seed is not None:
        settings = dataclasses.replace(settings, seed=seed, random_state=0)
    if name is None:
        name = data.resolve().name if data else settings.name if study else "skdx-gearbox"
        name = re.sub(r"[^\w. -]+", "-", name).strip(". -")  # valid in a model URI

    store = Store()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    # A job scheduler's SIGTERM then triggers the same cleanup as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with progress.use_reporter(ConsoleReporter()):
        try:
            result = tuning.tune(settings, name, store=store, workers=workers, scheduler=scheduler)
        except KeyboardInterrupt:
            progress.log_message("Stopped. Finished trials are kept, and the same command resumes.")
            raise typer.Exit(130) from None
        progress.log_message(f"\n{tuning.describe(result, store)}")
        from skdx.report import write_tune_report

        progress.log_message(f"Report: {write_tune_report(result, report, store=store)}")


def _apply_options(spec: Any, **options: Any) -> Any:
    given = {key: value for key, value in options.items() if value is not None}
    return dataclasses.replace(spec, **given)
