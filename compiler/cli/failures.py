"""What the user is told when a command raises, and whose fault that was."""

from importlib.metadata import version

from detc.compiler.cli.terminal import Status
from detc.compiler.common.errors import DiagnosticError, TargetError
from detc.runtime.errors import DetcError, EngineError, first_line


def describe(error: Exception) -> tuple[list[str], Status]:
    refused = isinstance(error, TargetError | EngineError)
    status = Status.FAILED if refused else Status.BAD_INPUT
    match error:
        case DiagnosticError():
            return str(error).split("\n"), status
        case EngineError():
            return f"error: {error}".split("\n"), status
        case DetcError():
            return [f"error: {error}"], status
        case MemoryError():
            return ["error: out of memory: try a smaller `batch` or picture"], status
        case OSError(filename=str(name)):
            return [f"error: cannot use {name}: {first_line(error)}"], status
        case _:
            return _crash(error), Status.CRASHED


def _crash(error: Exception) -> list[str]:
    return [
        f"internal error: {type(error).__name__}: {first_line(error)}",
        f"  This is a fault in detc {version('detc')}, not in your input. Please report it: run",
        "  the command again with `--debug`, and send what that prints, with your spec, to",
        "  detc's maintainers.",
    ]
