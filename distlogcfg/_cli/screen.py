"""Tables and colour. What comes from files is never read as markup or as an escape."""

import json
import os
import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .._records.text import escape_controls


def write(text: str) -> None:
    """Writes to stdout, or nowhere once the reader has closed the pipe, as `head` does.

    The exit code is kept.
    """
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _console() -> Console:
    # Off a terminal nothing is folded, so that paths stay whole for grep.
    return Console(highlight=False, width=None if sys.stdout.isatty() else 10_000)


def say(text: str = "", style: str = "") -> None:
    console = _console()
    with console.capture() as captured:
        console.print(Text(escape_controls(text), style), soft_wrap=True)
    write(captured.get())


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], is_folded: bool = True) -> None:
    """Prints a table. Unless it `is_folded`, a row that is wider than the terminal is cut at its end."""
    grid = Table(box=None, header_style="dim", padding=(0, 0, 0, 2), show_header=any(headings))
    for heading in headings:
        grid.add_column(heading, overflow="fold")
    for row in rows:
        grid.add_row(*(Text(escape_controls(str(cell))) for cell in row))
    console = _console()
    width, console.width = console.width, console.width if is_folded else 10_000
    with console.capture() as captured:
        console.print(grid)
    for line in captured.get().splitlines():
        write((line if is_folded else line[:width]).rstrip() + "\n")


def print_json(data: object) -> None:
    write(json.dumps(data, indent=2) + "\n")


def columns(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A table of thousands of rows, which rich would lay out slowly. On a terminal, rows are cut to fit."""
    lines = [headings, *([escape_controls(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    padded = (
        "".join(f"  {set_cell_size(*pair)}" for pair in zip(line, widths, strict=True)) for line in lines
    )
    width = _console().width
    write("".join(f"{line[:width].rstrip()}\n" for line in padded))
