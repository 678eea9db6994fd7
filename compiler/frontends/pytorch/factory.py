"""Runs a user's `factory`."""

import inspect
from typing import Any

from torch import nn

from detc.compiler.frontends.shared.user_code import find_function, running_user_code
from detc.compiler.spec.resources import Function
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.values import Nothing
from detc.compiler.spec.vocabulary import ARGUMENTS


def run_factory(spec: Spec, factory: Function) -> object:
    place = spec.at("model.factory")
    given = spec.settings.model.arguments or {}
    arguments = {name: _in_python(value) for name, value in given.items()}
    with running_user_code(place, factory, "the factory"):
        function = find_function(place, factory)
        _require_fitting(spec, factory.name, inspect.signature(function), arguments)
        model = function(**arguments)
    if not isinstance(model, nn.Module) and not spec.settings.model.detector:
        raise place.error(
            f"the factory returned {type(model).__name__}", "it must return the model"
        )
    return model


def _in_python(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_in_python, value))
    return None if value is Nothing.NONE else value


def _require_fitting(
    spec: Spec, name: str, signature: inspect.Signature, arguments: dict[str, Any]
) -> None:
    try:
        signature.bind(**arguments)
    except TypeError as error:
        parameters = signature.parameters.values()
        named = (p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
        form = ", ".join(f"{parameter} = ..." for parameter in named)
        hint = f"pass them in `model`, as `arguments({form})`" if form else "it takes none"
        place = spec.at(ARGUMENTS if arguments else "model.factory")
        raise place.error(
            f"`{name}` cannot be called with these arguments: {error}", hint
        ) from None
