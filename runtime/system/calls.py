"""Public functions answer a wrong call with the right one, and not with a TypeError."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from detc.runtime.errors import DetcError

P = ParamSpec("P")
R = TypeVar("R")

PATH = (str, os.PathLike)


class WrongArgument(DetcError):
    """The function that was called adds an example."""


def require_type(name: str, value: object, kinds: Any, in_words: str) -> None:
    if not isinstance(value, kinds):
        raise WrongArgument(f"`{name}` is {in_words}, not a {type(value).__name__}")


def called_as(example: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
            try:
                _require_to_bind(signature, arguments, keywords)
                return function(*arguments, **keywords)
            except WrongArgument as error:
                raise DetcError(f"{error}. Call it as in `{example}`") from None

        return checked

    return decorate


def _require_to_bind(signature: inspect.Signature, arguments: Any, keywords: Any) -> None:
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        names = ", ".join(f"`{name}`" for name in signature.parameters if name != "self")
        raise WrongArgument(f"{error}: it takes {names}") from None
