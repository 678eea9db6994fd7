"""The `demo` command."""

import shlex
from importlib.resources import files as package_files
from pathlib import Path
from typing import Annotated

import typer

from detc.compiler.cli import compiling, running, terminal
from detc.runtime.system.files import write_atomically

_FILES = ("*.det", "demo/model.py", "demo/metal.*", "demo/weights.*", "demo/pictures/*.jpg")


def demo(
    folder: Annotated[Path, typer.Argument(help="Where to put it.")] = Path("detc-demo"),
) -> None:
    """Copy the demo to a folder, compile it, verify it and draw its detections."""
    _copy(folder)
    spec, model = folder / "demo.det", folder / "demo.onnx"
    pictures, drawn = folder / "demo" / "pictures", folder / "drawn"
    _show("compile", spec, "-o", model, "--verify")
    compiling.compile(spec, model, then_verify=True)
    _show("run", model, pictures, "--draw", drawn)
    running.run(model, [str(pictures)], drawn, force=True)
    # It is only named, since verifying a stage needs the extra `opencv`.
    words = "compile", folder / "metals.det", "-o", folder / "metals.onnx", "--verify"
    terminal.say(f"for a second network on each part, run:\n  detc {shlex.join(map(str, words))}")


def _copy(folder: Path) -> None:
    """A file that is there already may have been edited, so it stays."""
    specs = Path(str(package_files("detc.specs")))
    for pattern in _FILES:
        for source in specs.glob(pattern):
            target = folder / source.relative_to(specs)
            if not target.exists():
                write_atomically(target, source.read_bytes())


def _show(*words: object) -> None:
    terminal.say(f"$ detc {shlex.join(map(str, words))}")
