import json
import logging
import os
import platform
import sys
from dataclasses import asdict
from pathlib import Path

import click

from benchmarks import archive, commands, evidence, fixes, redaction, replay, seams, sidecar, studio, tap
from benchmarks.rig import Benchmark, Figure
from kreplay.infra import logs

MODULES = (tap, seams, sidecar, archive, replay, commands, fixes, evidence, redaction, studio)
BENCHMARKS: dict[str, Benchmark] = {it.__name__: it for module in MODULES for it in module.BENCHMARKS}


def machine() -> str:
    models = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    processor = models[0].partition(": ")[2] if models else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, Python {platform.python_version()}"


def row(name: str, figure: Figure) -> str:
    target = figure.target if figure.met is not False else f"**missed:** {figure.target}"
    return f"| {figure.what} | {figure.measured} | {target} | `{name}` |"


@click.command(epilog="Example: python -m benchmarks thin_loop demo")
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)), metavar="[BENCHMARK]...")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def main(names: tuple[str, ...], as_json: bool) -> None:
    """Print a row for each figure, as it is measured. A missed target is a result, and no error. Linux only."""
    logs.configure(level=logging.ERROR)
    click.echo(f"{machine()}; load average {os.getloadavg()[0]:.1f} at the start\n", err=as_json)
    click.echo("| what | measured | target | benchmark |\n|---|---|---|---|", err=as_json)
    figures = []
    for name in names or BENCHMARKS:
        for figure in BENCHMARKS[name]():
            figures.append({"benchmark": name, **asdict(figure)})
            click.echo(row(name, figure), err=as_json)
    if as_json:
        json.dump({"machine": machine(), "figures": figures}, sys.stdout, indent=1)


main()
