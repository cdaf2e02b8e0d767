"""Prints to the terminal. All recorded text goes through here, so that it never acts as markup or a control code."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from kreplay.model.payloads import printable

Part = str | tuple[str, str]  # text, or text and its style

_EFFECTS = ("bold", "dim", "reverse")  # any other word of a style is a colour
_PIPED_COLUMNS = 200
_PROGRESS_BAR_SECONDS, _PROGRESS_LINE_SECONDS = 0.3, 10


def _in_colour() -> bool:
    wanted = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    return not os.environ.get("NO_COLOR") and (wanted or bool(os.environ.get("FORCE_COLOR")))


def _spelled_out(part: Part) -> tuple[str, str]:
    text, style = (part, "") if isinstance(part, str) else part
    # A terminal cannot mark an unusual space, so it gets an escape; but not \xa0, which would read as a raw byte.
    return printable(text.replace("\xa0", "\\u00a0")), style


def _styled(text: str, style: str) -> str:
    asked: dict[str, Any] = dict((word, True) if word in _EFFECTS else ("fg", word) for word in style.split())
    return click.style(text, **asked) if asked else text


def say(*parts: Part) -> None:
    """Prints one line. It avoids rich, whose import would take a tenth of a short replay's time."""
    click.echo("".join(_styled(*_spelled_out(part)) for part in parts), color=_in_colour())


def block(lines: str, style: str = "dim") -> None:
    for line in lines.rstrip().split("\n"):
        say("  ", (line.expandtabs(), style))


def facts(rows: Iterable[tuple[str, str]]) -> None:
    """Prints labels and values in two columns. A row with an empty value is left out."""
    shown = [(label, value) for label, value in rows if value]
    width = max((len(label) for label, _ in shown), default=0)
    for label, value in shown:
        say((f"  {label:<{width}}  ", "dim"), value)


def table(headings: Sequence[str], rows: Iterable[Sequence[Part]], wrapping: Sequence[int] = (-1,)) -> None:
    """Only the columns in `wrapping` fold; the others, such as ids, stay whole."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, header_style="dim", pad_edge=False, padding=(0, 1))
    folding = {index % len(headings) for index in wrapping}
    for index, heading in enumerate(headings):
        grid.add_column(heading, no_wrap=index not in folding, overflow="fold")
    for row in rows:
        grid.add_row(*(Text.assemble(_spelled_out(part)) for part in row))
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = _PIPED_COLUMNS
    console.print(grid)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


class _Progress:
    def __init__(self, label: str) -> None:
        self._label, self.over = label, threading.Event()
        self._done, self._total = 0, 0

    def note(self, done: int, total: int) -> None:
        self._done, self._total = done, total

    def show_lines(self) -> None:
        while not self.over.wait(_PROGRESS_LINE_SECONDS):
            click.echo(self._label + (f": {self._done:,} of {self._total:,}" if self._total else "…"), err=True)

    def show_bar(self) -> None:
        if self.over.wait(_PROGRESS_BAR_SECONDS):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TimeElapsedColumn

        columns = self._label, BarColumn(), "{task.description}", TimeElapsedColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("", total=None)
            while not self.over.wait(0.1):
                if self._total:
                    bar.update(task, completed=self._done, total=self._total, description=f"{self._done}/{self._total}")


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Shows a bar on standard error, or a line now and then in a log. Yields a function to call with (done, total)."""
    state = _Progress(label)
    thread = threading.Thread(target=state.show_bar if sys.stderr.isatty() else state.show_lines, daemon=True)
    thread.start()
    try:
        yield state.note
    finally:
        state.over.set()
        thread.join()
