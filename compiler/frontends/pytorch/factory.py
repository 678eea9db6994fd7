"""Runs a user's `factory`."""

import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType

from torch import nn

from detc.compiler.spec.resources import Function
from detc.compiler.spec.spec import Spec
from detc.grammar.diagnostics import suggest
from detc.runtime.errors import DetcError, first_line

_KEY = "model.factory"


def run_factory(spec: Spec, factory: Function) -> nn.Module:
    where, name = factory.where, factory.name
    folder = where.parent if isinstance(where, Path) else spec.at(_KEY).span.source.folder
    with importable(folder):
        try:
            module = _run_file(where) if isinstance(where, Path) else importlib.import_module(where)
            if not hasattr(module, name.partition(".")[0]):
                known = (key for key, value in vars(module).items() if callable(value))
                raise spec.at(_KEY).error(f"{where} has no `{name}`", suggest(name, known))
            model = reduce(getattr, name.split("."), module)()  # type: ignore[operator]
        except DetcError:
            raise
        except (Exception, SystemExit) as error:
            message = f"the factory raised {type(error).__name__}: {first_line(error)}"
            raise spec.at(_KEY).error(message, _place(error, folder)) from error
    if not isinstance(model, nn.Module):
        message = f"the factory returned {type(model).__name__}"
        raise spec.at(_KEY).error(message, "it must return the model")
    return model


@contextmanager
def importable(folder: Path) -> Iterator[None]:
    """Lets the user's code import its neighbours, as it would when run as a script."""
    entry = str(folder.resolve())
    sys.path.insert(0, entry)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(entry)


def _run_file(path: Path) -> ModuleType:
    module = ModuleType(f"detc_factory_{path.stem}")
    module.__file__ = str(path.resolve())
    sys.modules[module.__name__] = module  # dataclasses and torch's exporter look it up
    exec(compile(path.read_bytes(), module.__file__, "exec"), vars(module))
    return module


def _place(error: BaseException, folder: Path) -> str:
    """The last line of the user's own code that ran."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if Path(frame.filename).parent == folder.resolve()]
    return f"at {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
