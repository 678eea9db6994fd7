"""Imports torch and torchvision, or says why they do not load."""

import importlib
import importlib.metadata
import os
import re

from detc.compiler.common.quiet import quiet
from detc.runtime.errors import DetcError, first_line
from detc.runtime.system.progress import announce

# torch 2.N was released with torchvision 0.(N + 15).
_MINOR_OFFSET = 15
_OLDEST = (2, 11)


def require_torchvision() -> None:
    announce("Loading torch")
    # transformers' checks of shapes are ops that torch cannot export, in a user's module too.
    os.environ.setdefault("TRANSFORMERS_DISABLE_TORCH_CHECK", "1")
    try:
        torch, vision = (importlib.metadata.version(name) for name in ("torch", "torchvision"))
    except importlib.metadata.PackageNotFoundError:
        raise DetcError("this needs torch: run `pip install torch torchvision`") from None
    if _release(torch) < _OLDEST:
        raise DetcError(f"torch {torch} is too old for detc: run `{_install(_OLDEST)}`")
    with quiet():
        try:
            importlib.import_module("torch")
        except (ImportError, OSError) as error:
            raise DetcError(f"torch {torch} does not load: {first_line(error)}") from error
        try:
            # A pair is judged by whether it works: recent torchvisions span several torches.
            importlib.import_module("torchvision.extension")._assert_has_ops()
        except Exception as error:
            raise DetcError(
                f"torch {torch} and torchvision {vision} do not work together: "
                f"run `{_install(_release(torch))}`"
            ) from error


def _release(version: str) -> tuple[int, int]:
    major, minor = re.findall(r"\d+", version)[:2]
    return int(major), int(minor)


def _install(torch: tuple[int, int]) -> str:
    pair = f'"torch=={torch[0]}.{torch[1]}.*" "torchvision==0.{torch[1] + _MINOR_OFFSET}.*"'
    return f"pip install --force-reinstall {pair}"
