"""The commands that take a compiled model towards a target."""

from collections.abc import Callable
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
    ModelPath,
    Python,
    Simulate,
    Status,
    Threads,
)
from detc.compiler.common import overwriting
from detc.runtime.errors import DetcError
from detc.runtime.system import files

if TYPE_CHECKING:
    from detc.runtime.model.stored import StoredModel

Builder = Callable[[], "StoredModel"]
Tf32 = Annotated[
    bool, typer.Option("--tf32", help="Allow TF32, which rounds past the fp32 tolerances.")
]


def build(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A compiled ONNX file.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The engine or the folder. By default, the model's name, here."
        ),
    ] = None,
    backend: Annotated[
        str | None, typer.Option(help="tensorrt or tensorrt_rtx. By default, the one installed.")
    ] = None,
    tf32: Tf32 = False,
    force: Force = False,
    python: Python = None,
) -> None:
    """Build a TensorRT engine with the model's metadata beside it, or a folder for an NPU."""
    from detc.runtime.model import stored
    from detc.runtime.runners.options import Options

    source = stored.read_model(model)
    if source.library:
        raise DetcError(f"{model} is an engine already")

    def built() -> stored.StoredModel:
        from detc.runtime import runners

        with showing_progress():
            return runners.build(source, backend, Options(tf32=tf32, python=python))

    if source.metadata.device == "npu":
        _write_folder(built, output or Path(f"{model.stem}.npu"), model, force=force)
    else:
        _write_engine(built, output or Path(f"{model.stem}.engine"), model, force=force)


def _write_engine(built: Builder, output: Path, model: Path, *, force: bool) -> None:
    from detc.runtime.model import stored

    overwriting.require_free(output, overwriting.MODEL, force=force, inputs=[model])
    overwriting.require_free(stored.sidecar(output), overwriting.METADATA, force=force)
    stored.write_engine(output, engine := built())
    size = f"{len(engine.data) / 1e6:.1f} MB"
    terminal.say(f"wrote {output} ({size}) and {stored.sidecar(output)}, with {engine.library}")


def _write_folder(built: Builder, folder: Path, model: Path, *, force: bool) -> None:
    from detc.compiler.analysis.products import share_in_int8
    from detc.runtime.model import parts, stored

    networks = stored.BUILT_NETWORKS.values()
    is_ours = overwriting.is_a_built_folder(folder)
    for name in (stored.METADATA_FILE, *parts.FILE_NAMES, *networks):
        kind = overwriting.EDITABLE
        overwriting.require_free(folder / name, kind, force=force or is_ours, inputs=[model])
    contents = stored.folder_files(result := built())
    files.write_together({folder / name: data for name, data in contents.items()})
    for name in set(networks) - set(contents):  # that of an earlier build, for another vendor
        (folder / name).unlink(missing_ok=True)
    size, chip = f"{len(result.data) / 1e6:.1f} MB", result.metadata.chip
    terminal.say(f"wrote {folder}, with the whole network ({size}) on the NPU of {chip}")
    if share := share_in_int8(stored.parse_onnx(result.parts().network, "the network")):
        terminal.say(f"  {share:.0%} of its multiplications are int8, and the rest fp16")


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


class Host(str, Enum):
    triton = "triton"
    deepstream = "deepstream"
    parts = "parts"


def package(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file or an engine.")],
    host: Annotated[Host, typer.Option("--for", help="A server, or `parts` for other tools.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder.")],
    batching: Annotated[
        bool, typer.Option("--batching", help="Let Triton gather single pictures into the batch.")
    ] = False,
    force: Force = False,
) -> None:
    """Write the files that a server needs to serve a model, or the model's three parts."""
    from detc.compiler.packaging import deepstream, parts, triton
    from detc.runtime.model.stored import read_model

    if host is Host.triton:
        bundle = triton.bundle(read_model(model), model.stem, batching=batching)
    elif batching:
        raise DetcError("`--batching` is for Triton")
    elif host is Host.parts:
        bundle = parts.bundle(read_model(model))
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
    model: ModelPath,
    image: Annotated[
        Path | None, typer.Option(help="A typical picture to run on. By default, noise.")
    ] = None,
    warmup: Annotated[int, typer.Option(min=0, help="Runs that are not counted.")] = 3,
    runs: Annotated[int, typer.Option(min=1, help="Runs that are timed.")] = 20,
    backend: Backend = None,
    tf32: Tf32 = False,
    as_json: AsJson = False,
    simulate: Simulate = False,
    python: Python = None,
    threads: Threads = None,
) -> None:
    """Measure a model's latency, throughput and memory, and its time by step."""
    from detc.compiler.analysis import benchmark
    from detc.runtime.model.stored import read_model
    from detc.runtime.runners.options import Options

    options = Options(threads or 0, tf32=tf32, simulate=simulate, python=python)
    with showing_progress():
        stored = read_model(model)
        result = benchmark.bench(stored, image, backend, options, warmup=warmup, runs=runs)
    terminal.report(result, as_json=as_json)
    terminal.point_to_a_faster_target(stored.metadata.backend, result.backend)
    if image is None and not simulate:
        terminal.complain(
            "note: this ran on noise, and a real picture may take longer: see `--image`"
        )
