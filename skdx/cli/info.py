"""``skdx info``: what skdx reads from a recording, a data directory or a machine file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skdx.cli._options import DecimalMark, SamplingRate, Separator, SkipRows, TimeColumn
from skdx.errors import InputError

if TYPE_CHECKING:
    from skdx.io import Signal


def info(
    path: Annotated[
        Path, typer.Argument(help="A recording, a directory of them, or a machine.toml.")
    ],
    channel: Annotated[
        str | None, typer.Option(help="Names or indices of channels, separated by commas.")
    ] = None,
    fs: SamplingRate = None,
    decimal: DecimalMark = None,
    separator: Separator = None,
    skip_rows: SkipRows = None,
    time_column: TimeColumn = None,
    rpm: Annotated[
        float | None, typer.Option(help="Speed of the reference shaft, for a machine file.")
    ] = None,
) -> None:
    """Show a file's channels, check a directory, or list a machine's fault frequencies."""
    options: dict[str, Any] = {
        "decimal": decimal,
        "separator": separator,
        "skip_rows": skip_rows,
        "time_column": time_column,
    }
    if path.suffix.lower() == ".toml":
        _print_frequencies(path, rpm)
    elif rpm is not None:
        raise InputError("--rpm applies only to a machine file (.toml).", parameter="rpm")
    elif path.is_dir():
        _print_directory(path, channel, fs, options)
    else:
        _print_channels(path, channel, fs, options)


def _print_channels(
    path: Path, selection: str | None, fs: float | None, options: dict[str, Any]
) -> None:
    """List every readable channel before reporting the others."""
    from skdx.dsp import check_positive_or_none
    from skdx.io import check_channels, join_channels, read_channels, select_channels
    from skdx.io.tables import wrap_read_errors

    check_positive_or_none(fs=fs)
    channels = read_channels(path, **options)
    if selection is not None:
        with wrap_read_errors(path, "a signal"):
            channels = select_channels(channels, selection)
    rows, readable, errors, notes = [], [], [], []
    for channel in channels:
        try:
            rows.append(_format_channel(join_channels([channel], fs)))
            readable.append(channel)
        except InputError as error:
            if channel.is_excluded and selection is None:
                notes.append(error)
            else:
                errors.append(error)
    if not readable:
        raise [*errors, *notes][0].replace(file=path)

    header = ["channel", "fs (Hz)", "samples", "seconds", "RMS", "mean", "peak", "unit"]
    column_count = len(header) - (not any(channel.unit for channel in readable))
    _print_table([row[:column_count] for row in [header, *rows]])
    if speeds := sorted({channel.rpm for channel in readable if channel.rpm}):
        typer.echo(f"Speed: {', '.join(f'{rpm:g}' for rpm in speeds)} rpm.")
    if not (fs or all(channel.fs for channel in readable)):
        typer.echo("The file gives no sampling rate: pass --fs, or add fs to the manifest.")
    for note in notes:
        typer.echo(f"Skipped: {note}")
    if errors:
        raise InputError("\n".join(dict.fromkeys(e.reason for e in errors)), file=path)
    if len({channel.source for channel in readable}) > 1:
        typer.echo("These are separate variables: other commands need --channel.")
        return
    try:
        check_channels(readable, fs)
    except InputError as error:
        typer.echo(error.reason)


def _format_channel(signal: Signal) -> list[str]:
    x, fs = signal.data[0], signal.fs
    levels = (x @ x / len(x)) ** 0.5, x.mean(), max(x.max(), -x.min())
    return [
        signal.channels[0],
        f"{fs:.7g}" if fs else "unknown",
        str(len(x)),
        f"{len(x) / fs:.4g}" if fs else "-",
        *(f"{level:.6g}" for level in levels),
        signal.units[0] or "-",
    ]


def _print_directory(
    path: Path, channels: str | None, fs: float | None, options: dict[str, Any]
) -> None:
    from skdx.datasets import DataSpec

    overrides = {name: value for name, value in options.items() if value is not None}
    data = DataSpec(path=str(path), channels=channels, fs=fs, **overrides).load(check_labels=False)
    typer.echo(data.describe())
    labels = data.meta.label.astype(object).fillna("(unlabelled)")
    counts = data.meta.groupby(labels).recording.agg(["nunique", "size"])
    _print_table([["label", "recordings", "windows"], *counts.reset_index().astype(str).to_numpy()])


def _print_frequencies(path: Path, rpm: float | None) -> None:
    from skdx.machine import Machine

    machine = Machine.from_toml(path)
    if rpm is None:
        raise InputError("Pass --rpm, the speed of the reference shaft.", parameter="rpm")
    rows = [
        [row.component, row.name, f"{row.order:.4f}", f"{row.hz:.2f}"]
        for row in machine.compute_frequency_table(rpm)
    ]
    _print_table([["component", "frequency", "order", "Hz"], *rows], text_column_count=2)


def _print_table(rows: list[list[str]], text_column_count: int = 1) -> None:
    """Print plain columns, so that a name is never wrapped, truncated or read as markup."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(width) if index < text_column_count else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        typer.echo("  ".join(cells))
