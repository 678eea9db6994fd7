"""The commands that help to write a spec."""

from pathlib import Path
from typing import Annotated, Any

import typer

from detc.compiler.cli import terminal
from detc.compiler.cli.compiling import start_job
from detc.compiler.cli.progress import showing_progress
from detc.compiler.cli.terminal import AsJson, Force, Overrides, SpecPath, Status
from detc.compiler.common import overwriting
from detc.compiler.common.errors import SpecError
from detc.grammar.diagnostics import Diagnostic, one_line
from detc.runtime.errors import DetcError
from detc.runtime.system import files
from detc.runtime.system.listing import expanded

SpecPaths = Annotated[list[Path], typer.Argument(metavar="SPEC...", help="The .det files.")]


def check(
    specs: SpecPaths,
    overrides: Overrides = None,
    short: Annotated[
        bool, typer.Option("--short", help="One `file:line:column: message` line for each.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Report every error in the specs' text, without loading a model."""
    found = {path: _diagnostics(path, overrides or []) for path in expanded(specs)}
    if as_json:
        records = {path: list(map(_record, diagnostics)) for path, diagnostics in found.items()}
        terminal.say_json([{"spec": str(path), "diagnostics": records[path]} for path in records])
    else:
        for path, diagnostics in found.items():
            _show(path, diagnostics, short=short)
    failed = any(map(_has_errors, found.values()))
    raise typer.Exit(Status.BAD_INPUT if failed else Status.DONE)


def _show(path: Path, diagnostics: list[Diagnostic], *, short: bool) -> None:
    for diagnostic in diagnostics:
        if short:
            terminal.say(one_line(diagnostic))
        else:
            terminal.complain(diagnostic, "")
    if not short and not _has_errors(diagnostics):
        terminal.say(f"{path}: ok")


def _has_errors(diagnostics: list[Diagnostic]) -> bool:
    return any(diagnostic.severity == "error" for diagnostic in diagnostics)


def _diagnostics(path: Path, overrides: list[str]) -> list[Diagnostic]:
    from detc.compiler.driver.checking import diagnose
    from detc.compiler.spec.reading import read_source

    try:
        return diagnose(read_source(path), overrides)
    except DetcError as error:
        return [Diagnostic(str(error))]


def _record(found: Diagnostic) -> dict[str, Any]:
    span = found.span
    place = {"file": span.source.name, "line": span.line, "column": span.column} if span else {}
    return {"severity": found.severity, "message": found.message, "hint": found.hint} | place


def fmt(
    specs: SpecPaths,
    only_check: Annotated[
        bool, typer.Option("--check", help="Change nothing, and fail if a file would change.")
    ] = False,
) -> None:
    """Lay specs out in the standard way, keeping their comments."""
    raise typer.Exit(max([_format(path, only_check) for path in expanded(specs)]))


def _format(path: Path, only_check: bool) -> Status:
    from detc.compiler.spec.reading import read_source
    from detc.grammar.formatter import format_source
    from detc.grammar.parser import parse

    try:
        source = read_source(path)
        if errors := parse(source)[1]:
            raise SpecError(*errors)
        formatted = format_source(source).encode()
        if formatted == files.read(path):
            return Status.DONE
        if not only_check:
            files.write_atomically(path, formatted)
    except DetcError as error:
        terminal.complain(*([error, ""] if isinstance(error, SpecError) else [f"error: {error}"]))
        return Status.BAD_INPUT
    terminal.say(f"{path}: would be reformatted" if only_check else f"{path}: reformatted")
    return Status.FAILED if only_check else Status.DONE


def explain(
    spec: SpecPath,
    overrides: Overrides = None,
    graph: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the fp32 model with one call for each step."),
    ] = None,
    as_json: AsJson = False,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Run the Python that the spec names.")
    ] = False,
    force: Force = False,
) -> None:
    """Show each resolved value with its origin, the program, and each step's shapes."""
    from detc.compiler.spec.resources import key_that_runs_code

    job = start_job(spec, overrides)
    for each in job.specs:
        if not trust_code and (key := key_that_runs_code(each)):
            hint = "if you trust this spec, pass `--trust-code`. `detc check` runs nothing"
            raise each.at(key).error("to explain the model, detc would have to run this", hint)
    if graph:
        overwriting.require_free(graph, overwriting.MODEL, force=force, inputs=job.files())
    with showing_progress():
        translation = job.translation  # first, since it checks that torch can be imported
        from detc.compiler.driver import explanation

        found = explanation.explain(translation, graph)
    terminal.report(found, as_json=as_json)
    if graph:
        terminal.complain(f"wrote {graph}")


def lsp(
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,  # some editors add this
) -> None:
    """Serve an editor, as a language server on standard input and output."""
    from detc.runtime.system.libraries import require

    require("pygls")
    from detc.compiler.editor.server import server

    server.start_io()
