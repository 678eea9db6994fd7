"""Imports and runs the Python that a spec names."""

import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from detc.compiler.common.places import Place
from detc.compiler.spec.resources import Function
from detc.grammar.diagnostics import suggest
from detc.runtime.errors import DetcError, first_line


@contextmanager
def importable(*folders: Path) -> Iterator[None]:
    """Lets the user's code import from these, as it would when run in one of them."""
    entries = [str(folder.resolve()) for folder in folders]
    sys.path[:0] = entries
    importlib.invalidate_caches()
    try:
        yield
    finally:
        for entry in entries:
            sys.path.remove(entry)


@contextmanager
def running_user_code(place: Place, function: Function, what: str) -> Iterator[None]:
    """Whatever the code raises becomes an error at the setting that names it.

    What it prints goes to stderr, since stdout may be JSON.
    """
    folders = _roots(place, function)
    with importable(*folders), redirect_stdout(sys.stderr):
        try:
            yield
        except DetcError:
            raise
        except (Exception, SystemExit) as error:
            message = f"{what} raised {type(error).__name__}: {first_line(error)}"
            raise place.error(message, _last_own_line(error, folders)) from error


def find_function(place: Place, function: Function) -> Any:
    where, name = function.where, function.name
    if isinstance(where, Path):
        module = _run_file(where, _package_root(place, where))
    else:
        module = importlib.import_module(where)
    if not hasattr(module, name.partition(".")[0]):
        known = (key for key, value in vars(module).items() if callable(value))
        raise place.error(f"{where} has no `{name}`", suggest(name, known))
    return reduce(getattr, name.split("."), module)


def _roots(place: Place, function: Function) -> list[Path]:
    """A file may import its neighbours by their own names, or through their package's."""
    if not isinstance(function.where, Path):
        return [place.span.source.folder.resolve()]
    folder = function.where.resolve().parent
    root = _package_root(place, function.where)
    # First the root: in models/, `import models` means that folder, even if it has a models.py.
    return [root, folder] if (folder / "__init__.py").exists() else [folder, root]


def _package_root(place: Place, file: Path) -> Path:
    """Above the file's outermost package. A folder needs no __init__.py to be one."""
    folder, of_the_spec = file.resolve().parent, place.span.source.folder.resolve()
    packages = [parent for parent in file.resolve().parents if (parent / "__init__.py").exists()]
    if packages:
        return packages[-1].parent
    return of_the_spec if folder.is_relative_to(of_the_spec) else folder.parent


def _run_file(path: Path, root: Path) -> ModuleType:
    """Afresh each time, where an import would give what an earlier compile left."""
    module = ModuleType(f"detc_factory_{path.stem}")
    module.__file__ = str(path.resolve())
    module.__package__ = ".".join(path.resolve().parent.relative_to(root).parts)
    sys.modules[module.__name__] = module  # dataclasses and torch's exporter look it up
    exec(compile(path.read_bytes(), module.__file__, "exec"), vars(module))
    return module


def _last_own_line(error: BaseException, folders: list[Path]) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    users = [frame for frame in frames if Path(frame.filename).parent in folders]
    return f"at {Path(users[-1].filename).name}, line {users[-1].lineno}" if users else ""
