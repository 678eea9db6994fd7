"""The command that sets compiled models side by side."""

from pathlib import Path
from typing import Annotated

import typer

from detc.compiler.cli import terminal
from detc.compiler.cli.compiling import FitChoice, FitOption, Page
from detc.compiler.cli.progress import showing_progress
from detc.compiler.cli.terminal import AsJson, Force, Python, Simulate, Threads
from detc.compiler.common import overwriting
from detc.runtime.system import files, listing


def compare(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="Compiled models.")],
    images: Annotated[Path, typer.Option(metavar="DIR", help="The pictures to judge them on.")],
    annotations: Annotated[
        Path, typer.Option(metavar="PATH", help="A COCO file, or a folder of YOLO labels.")
    ],
    backend: Annotated[
        str | None,
        typer.Option(help="For all of them. By default, each runs on its own CPU runtime."),
    ] = None,
    fit: FitOption = FitChoice.auto,
    page: Page = None,
    as_json: AsJson = False,
    force: Force = False,
    simulate: Simulate = False,
    python: Python = None,
    threads: Threads = None,
) -> None:
    """Measure models' AP, best threshold, time and size, to choose between them."""
    from detc.compiler.choosing import measuring, standings
    from detc.compiler.choosing.page import render
    from detc.compiler.driver.evidence import read_labels
    from detc.compiler.verification.data.dataset import Dataset
    from detc.runtime.pictures.inputs import checked_fit
    from detc.runtime.runners.options import Options

    found, labels = listing.find_files([images]), read_labels(annotations)
    if page:
        inputs = [*models, annotations, *found.names]
        overwriting.require_free(page, overwriting.REPORT, force=force, inputs=inputs)
    if found.omissions:
        terminal.complain(f"note: {found.omissions}")
    dataset = Dataset(list(found.names), fit=checked_fit(fit.value))
    options = Options(threads or 0, simulate=simulate, python=python)
    with showing_progress():
        result = standings.Standings(measuring.measure(models, dataset, labels, backend, options))
    terminal.report(result, as_json=as_json)
    if page:
        files.write_atomically(page, render(result).encode())
