"""The `detc` command. Each command imports what it needs as it runs, so that `check` is quick."""

import atexit
import gc
import os
import sys
import warnings
from typing import Annotated

import typer

from detc.compiler.cli import (
    authoring,
    choosing,
    compiling,
    demo,
    deploying,
    drafting,
    running,
    signals,
    terminal,
    tuning,
    urls,
)

app = typer.Typer(
    help="Compiles object detectors to static, TensorRT-friendly ONNX.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    drafting.init,
    authoring.check,
    authoring.fmt,
    authoring.explain,
    authoring.lsp,
    compiling.compile,
    compiling.verify,
    tuning.tune,
    choosing.compare,
    deploying.inspect,
    deploying.build,
    running.run,
    deploying.bench,
    deploying.package,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        terminal.say(f"detc {version('detc')}")
        raise typer.Exit


@app.callback()
def _options(
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks.")] = False,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """`main` reads `--debug`, wherever it stands."""


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # finding them reads every package
    gc.set_threshold(50_000)  # importing torch and exporting make millions of lasting objects
    atexit.register(gc.freeze)  # collecting on the way out is a seventh of a `check`
    warnings.filterwarnings("ignore", module=r"PIL\.")  # of odd tags, and of sizes below our limit
    terminal.open_closed_streams()
    words = [urls.concealed(word) for word in arguments if word != "--debug"]
    try:
        with signals.unwinding():
            app(running.with_ray_address(words), "detc")
    except SystemExit as stop:
        if stop.code in signals.STATUSES:
            terminal.complain("error: interrupted: any earlier output is as it was")
        raise
    except Exception as error:
        if "--debug" in arguments:
            raise
        from detc.compiler.cli.failures import describe

        lines, status = describe(error)
        terminal.complain(*lines)
        sys.exit(status)
