"""The command that searches for the fastest settings."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from detc.compiler.cli import terminal
from detc.compiler.cli.compiling import Labels, Reference, start_job
from detc.compiler.cli.progress import showing_progress
from detc.compiler.cli.terminal import Force, Python, Simulate, SpecPath, Status
from detc.compiler.common import overwriting


class PrecisionChoice(str, Enum):
    fp32 = "fp32"
    fp16 = "fp16"
    bf16 = "bf16"
    int8 = "int8"


def tune(
    spec: SpecPath,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The new spec. By default, NAME-tuned.det, here."),
    ] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Typical pictures, in place of the spec's.")
    ] = None,
    annotations: Labels = None,
    reference: Reference = None,
    minutes: Annotated[float, typer.Option(min=0, help="How long it may search.")] = 10,
    precision: Annotated[
        list[PrecisionChoice] | None,
        typer.Option(help="Try only this beside fp32. It may be given several times."),
    ] = None,
    tighten_bounds: Annotated[
        bool,
        typer.Option(
            "--tighten-bounds", help="Also lower NMS's bounds. A more crowded picture may hit them."
        ),
    ] = False,
    force: Force = False,
    simulate: Simulate = False,
    python: Python = None,
) -> None:
    """Find the fastest precision that still verifies, and write it as a small spec."""
    from detc.compiler.driver.evidence import Evidence, gather
    from detc.compiler.tuning import tuner
    from detc.runtime.runners.options import Options

    job, output = start_job(spec, None, reference), output or Path(f"{spec.stem}-tuned.det")
    overwriting.require_free(output, overwriting.EDITABLE, force=force, inputs=job.files())
    dataset = gather(job.spec, Evidence(images, annotations))
    precisions = [choice.value for choice in precision or []]
    options = Options(simulate=simulate, python=python)
    with showing_progress():
        tuned = tuner.tune(job, spec, dataset, output, minutes, precisions, tighten_bounds, options)
    terminal.say(tuned)
    if (best := tuned.search.best) is None:
        terminal.say("Nothing passed on the pictures that were held back, or written.")
        raise typer.Exit(Status.INCONCLUSIVE)
    terminal.say(f"wrote {output}, with {best.label}. Now run:", f"  detc compile {output}")
