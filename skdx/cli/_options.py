"""The options that every command which reads signal files takes."""

from typing import Annotated

import typer

SamplingRate = Annotated[float | None, typer.Option(help="Sampling rate in Hz.")]
DecimalMark = Annotated[str | None, typer.Option(help="Decimal mark of text files: '.' or ','.")]
Separator = Annotated[
    str | None, typer.Option(help="Column separator: one character, 'tab' or 'space'.")
]
SkipRows = Annotated[int | None, typer.Option(help="Number of lines before the header.")]
TimeColumn = Annotated[
    str | None,
    typer.Option(help="Name or index of the time column, or 'none' to ignore timestamps."),
]
