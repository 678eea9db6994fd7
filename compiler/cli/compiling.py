"""The `compile` and `verify` commands."""

from __future__ import annotations

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detc.compiler.cli import terminal
from detc.compiler.cli.progress import showing_progress
from detc.compiler.cli.terminal import (
    AsJson,
    Backend,
    Force,
    Overrides,
    Python,
    Simulate,
    SpecPath,
    Status,
)
from detc.compiler.common import overwriting
from detc.compiler.verification.reporting.report import Report
from detc.runtime.errors import DetcError
from detc.runtime.system import files

if TYPE_CHECKING:
    from detc.compiler.driver.compiled import Compiled
    from detc.compiler.driver.job import Job

Images = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Pictures to verify on, in place of the spec's.")
]


class FitChoice(str, Enum):
    auto = "auto"
    letterbox = "letterbox"
    stretch = "stretch"
    tile = "tile"


FitOption = Annotated[
    FitChoice,
    typer.Option(help="For pictures of another size. `auto` is the way the model was trained."),
]
Labels = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="Also measure AP: a COCO file, or a folder of YOLO labels."),
]
Reference = Annotated[
    str | None,
    typer.Option(metavar="FILE.py:NAME", help="Also check the spec against your own function."),
]
Baseline = Annotated[
    Path | None, typer.Option(metavar="OLD.onnx", help="Fail if AP is below this compiled model's.")
]
Page = Annotated[
    Path | None, typer.Option("--report", metavar="R.html", help="Write the report as a page.")
]
_UNVERIFIED = "unverified"
_STATUS = {"failed": Status.FAILED, "inconclusive": Status.INCONCLUSIVE}


def start_job(spec: Path, overrides: list[str] | None, reference: str | None = None) -> Job:
    from detc.compiler.driver.job import Job

    own_code = [] if reference is None else [f"verify.reference={reference}"]
    return Job(spec, overrides=[*(overrides or []), *own_code], warn=terminal.complain)


def compile(
    spec: SpecPath,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The ONNX file. By default, the spec's name, here."),
    ] = None,
    then_verify: Annotated[
        bool, typer.Option("--verify", help="Then compare it with the original.")
    ] = False,
    images: Images = None,
    fit: FitOption = FitChoice.auto,
    annotations: Labels = None,
    reference: Reference = None,
    baseline: Baseline = None,
    page: Page = None,
    describe: Annotated[
        Path | None,
        typer.Option(metavar="FILE.json", help="Also write the metadata, for hosts that need it."),
    ] = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
    force: Force = False,
    simulate: Simulate = False,
    python: Python = None,
) -> None:
    """Compile a spec to one static ONNX file."""
    from detc.runtime.runners.options import Options

    job, options = start_job(spec, overrides, reference), Options(simulate=simulate, python=python)
    output, dataset = output or Path(f"{spec.stem}.onnx"), None
    if then_verify or images or annotations or reference or baseline or page or simulate:
        from detc.compiler.driver.evidence import Evidence, gather

        dataset = gather(job.spec, Evidence(images, annotations, None, fit.value, baseline))
    pictures = dataset.pictures if dataset else ()
    outputs = [
        (output, overwriting.MODEL),
        (describe, overwriting.METADATA),
        (page, overwriting.REPORT),
    ]
    _require_free(outputs, [*job.files(), annotations, baseline, *pictures], force)
    with showing_progress():
        compiled, report = job.compile(), None
        try:
            if dataset is not None:
                report = job.verify(compiled, dataset, None, output.name, options)
        except DetcError:
            _save(compiled, output, describe, passed=False)
            raise
        output = _save(compiled, output, describe, passed=report is None or bool(report))
    if not as_json:
        from detc.compiler.targets.catalog import release

        export, size = job.spec.settings.export, f"{output.stat().st_size / 1e6:.1f} MB"
        target = release(export.target, export.version)
        terminal.say(f"wrote {output} ({size}): static, and legal for {target}")
    if as_json:
        terminal.say_json(
            {"model": str(output), "verify": None if report is None else report.to_dict()}
        )
    elif report is not None:
        terminal.say(report)
    if report is not None:
        _finish(report, page)


def _save(compiled: Compiled, output: Path, describe: Path | None, *, passed: bool) -> Path:
    """Gives the path that it took. A model that has not passed replaces none."""
    if not passed and output.exists():
        kept, output = output, overwriting.unused_name(output, _UNVERIFIED)
        describe = describe and overwriting.unused_name(describe, _UNVERIFIED)
        terminal.complain(f"note: {kept} is as it was. The model that did not pass is {output}")
    compiled.save(output, force=True)  # the rule was applied before the work
    if describe:
        files.write_atomically(describe, _described(compiled))
    return output


def _require_free(
    outputs: list[tuple[Path | None, overwriting.Kind]], inputs: list[object], force: bool
) -> None:
    taken = list(inputs)
    for path, kind in outputs:
        if path:
            overwriting.require_free(path, kind, force=force, inputs=taken)
            taken.append(path)


def _described(compiled: Compiled) -> bytes:
    from detc.runtime.model.stored import metadata_of

    return f"{metadata_of(compiled.proto, 'the model').model_dump_json(indent=2)}\n".encode()


def verify(
    spec: SpecPath,
    model: Annotated[
        Path | None,
        typer.Option(help="An ONNX file, or what `build` made. By default, a fresh compile."),
    ] = None,
    images: Images = None,
    backend: Backend = None,
    fit: FitOption = FitChoice.auto,
    annotations: Labels = None,
    reference: Reference = None,
    baseline: Baseline = None,
    predictions: Annotated[
        Path | None,
        typer.Option(
            metavar="RESULTS.json", help="Also check the spec against your saved results."
        ),
    ] = None,
    page: Page = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
    force: Force = False,
    simulate: Simulate = False,
    python: Python = None,
) -> None:
    """Compare a compiled model's detections with the original's."""
    from detc.compiler.driver.evidence import Evidence, gather
    from detc.runtime.runners.options import Options

    job, options = start_job(spec, overrides, reference), Options(simulate=simulate, python=python)
    dataset = gather(job.spec, Evidence(images, annotations, predictions, fit.value, baseline))
    inputs = [model, annotations, predictions, baseline, *dataset.pictures]
    _require_free([(page, overwriting.REPORT)], [*job.files(), *inputs], force)
    with showing_progress():
        report = job.verify(model, dataset, backend, options=options)
    terminal.report(report, as_json=as_json)
    _finish(report, page)


def _finish(report: Report, page: Path | None) -> None:
    if page:
        files.write_atomically(page, report.to_html().encode())
    if not report:
        raise typer.Exit(_STATUS[report.verdict])
