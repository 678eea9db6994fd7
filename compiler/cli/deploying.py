"""The commands that take a compiled model towards a target."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from detc.compiler.cli import terminal
from detc.compiler.cli.progress import showing_progress
from detc.compiler.cli.terminal import AsJson, Backend, Force, Status
from detc.compiler.common import overwriting
from detc.runtime.errors import DetcError
from detc.runtime.system import files

Tf32 = Annotated[
    bool, typer.Option("--tf32", help="Allow TF32, which rounds past the fp32 tolerances.")
]


def build(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A compiled ONNX file.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The engine. By default, the model's name, here."),
    ] = None,
    backend: Annotated[
        str | None, typer.Option(help="tensorrt or tensorrt_rtx. By default, the one installed.")
    ] = None,
    tf32: Tf32 = False,
    force: Force = False,
) -> None:
    """Build a TensorRT engine, and keep the model's metadata beside it."""
    from detc.runtime.model import engines, stored

    output = output or Path(f"{model.stem}.engine")
    overwriting.require_free(output, overwriting.MODEL, force=force, inputs=[model])
    overwriting.require_free(stored.sidecar(output), overwriting.METADATA, force=force)
    source = stored.read_model(model)
    if source.library:
        raise DetcError(f"{model} is an engine already")
    with showing_progress():
        engine = engines.build_from(source, backend, tf32=tf32)
    stored.write_engine(output, engine)
    size = f"{len(engine.data) / 1e6:.1f} MB"
    terminal.say(f"wrote {output} ({size}) and {stored.sidecar(output)}, with {engine.library}")


def inspect(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="Any ONNX file.")],
    target: Annotated[
        str | None, typer.Option(help="By default the model's own, or else portable.")
    ] = None,
    version: Annotated[str | None, typer.Option(help="The target's release, such as 10.3.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a model's inputs and outputs, and everything that a target would refuse."""
    from detc.compiler.analysis import inspection
    from detc.runtime.model.stored import read_onnx

    found = inspection.inspect(read_onnx(model), target, version)
    terminal.report(found, as_json=as_json)
    if found.blockers:
        raise typer.Exit(Status.FAILED)


class Server(str, Enum):
    triton = "triton"
    deepstream = "deepstream"


def package(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file or an engine.")],
    server: Annotated[Server, typer.Option("--for", help="The server.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder.")],
    batching: Annotated[
        bool, typer.Option("--batching", help="Let Triton gather single pictures into the batch.")
    ] = False,
    force: Force = False,
) -> None:
    """Write the files that a server needs to serve a model."""
    from detc.compiler.packaging import deepstream, triton
    from detc.runtime.model.stored import read_model

    if server is Server.triton:
        bundle = triton.bundle(read_model(model), model.stem, batching=batching)
    elif batching:
        raise DetcError("`--batching` is for Triton")
    else:
        bundle = deepstream.bundle(read_model(model))
    contents: dict[files.PathLike, bytes] = {
        output / name: data for name, data in bundle.files.items()
    }
    for path, data in contents.items():
        overwriting.require_free(path, overwriting.same_as(data), force=force, inputs=[model])
    for derived, source in bundle.derived.items():
        if (output / derived).exists() and not _holds(output / source, bundle.files[source]):
            (output / derived).unlink()
    files.write_together(contents)
    terminal.say(*(f"wrote {path}" for path in contents))
    for note in bundle.notes:
        terminal.complain(f"note: {note}")


def _holds(path: Path, data: bytes) -> bool:
    return path.exists() and files.read(path) == data


def bench(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file or an engine.")],
    image: Annotated[
        Path | None, typer.Option(help="A typical picture to run on. By default, noise.")
    ] = None,
    warmup: Annotated[int, typer.Option(min=0, help="Runs that are not counted.")] = 3,
    runs: Annotated[int, typer.Option(min=1, help="Runs that are timed.")] = 20,
    backend: Backend = None,
    tf32: Tf32 = False,
    as_json: AsJson = False,
) -> None:
    """Measure a model's latency, throughput and memory, and its time by step."""
    from detc.compiler.analysis import benchmark
    from detc.runtime.model.stored import read_model

    with showing_progress():
        stored = read_model(model)
        result = benchmark.bench(stored, image, backend, warmup=warmup, runs=runs, tf32=tf32)
    terminal.report(result, as_json=as_json)
    terminal.point_to_a_faster_target(stored.metadata.backend, result.backend)
    if image is None:
        terminal.complain(
            "note: this ran on noise, and a real picture may take longer: see `--image`"
        )
