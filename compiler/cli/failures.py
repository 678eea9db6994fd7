"""What the user is told when a command raises, and whose fault that was."""

import errno
import re
from importlib.metadata import version

from detc.compiler.cli.terminal import Status
from detc.compiler.common.errors import DiagnosticError, TargetError
from detc.runtime.errors import DetcError, EngineError, first_line

_NO_MEMORY = re.compile(
    r"bad.alloc|out of memory|not enough memory|(can't|cannot|failed to|unable to) allocate", re.I
)
_IN_FULL = "  To get all that detc needs, run `pip install .` in its checkout, without `--no-deps`."


def describe(error: Exception) -> tuple[list[str], Status]:
    refused = isinstance(error, TargetError | EngineError)
    status = Status.FAILED if refused else Status.BAD_INPUT
    if _ran_out_of_memory(error):
        return ["error: out of memory: try a smaller `batch`, picture or `limit`"], Status.BAD_INPUT
    match error:
        case DiagnosticError():
            return str(error).split("\n"), status
        case EngineError():
            return f"error: {error}".split("\n"), status
        case DetcError():
            return [f"error: {error}"], status
        case ModuleNotFoundError(name=str(name)) if not name.startswith("detc"):
            return [f"error: this needs `{name}`, which is not installed", _IN_FULL], status
        case OSError(filename=str(name)):
            return [f"error: cannot use {name}: {first_line(error)}"], status
        case _:
            return _crash(error), Status.CRASHED


def _ran_out_of_memory(error: BaseException | None) -> bool:
    """Few libraries raise a MemoryError for it, and detc may have wrapped theirs."""
    if error is None:
        return False
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    is_foreign = not isinstance(error, DetcError)
    return (is_foreign and bool(_NO_MEMORY.search(str(error)))) or _ran_out_of_memory(
        error.__cause__
    )


def _crash(error: Exception) -> list[str]:
    return [
        f"internal error: {type(error).__name__}: {first_line(error)}",
        f"  This is a fault in detc {version('detc')}, not in your input. Please report it: run",
        "  the command again with `--debug`, and send what that prints, with your spec, to",
        "  detc's maintainers.",
    ]
