"""What `detc init` does for every source of models."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from detc.compiler.common.errors import SpecError
from detc.compiler.common.quiet import quiet
from detc.compiler.frontends.interface import MARK, DraftRequest, Translation
from detc.compiler.frontends.shared.defaults import fill
from detc.compiler.spec.entries import flatten, nest
from detc.compiler.spec.manual import comment
from detc.compiler.spec.reading import parse_spec
from detc.compiler.spec.schema import Settings
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import key_at
from detc.compiler.spec.writing import write_spec
from detc.grammar.source import Source
from detc.runtime.errors import DetcError

Values = dict[str, Any]
"""By dotted key."""

BOUNDS = comment("postprocess.nms")
_EXPLAINED = (
    "input.dtype",
    "input.color",
    "postprocess.masks",
    "export.target",
    "export.precision",
)
NOTES = {key: comment(key) for key in _EXPLAINED} | {
    "input.height": f"{MARK} the size of your pictures. `run` and `verify` fit others to it."
}
_SPELLED_OUT = (
    *("input.batch", "input.dtype", "input.layout", "input.color"),
    *("export.target", "export.precision"),
)


def only(values: Values, starts: str | tuple[str, ...]) -> Values:
    return {key: value for key, value in values.items() if key.startswith(starts)}


def without(values: Values, starts: str | tuple[str, ...]) -> Values:
    return {key: value for key, value in values.items() if not key.startswith(starts)}


def key_of(values: Values) -> str:
    return repr(sorted((key, repr(value)) for key, value in values.items() if value is not None))


def drafted(request: DraftRequest, values: Values) -> Spec:
    """From values by their dotted keys. A head's steps keep the order that they have there."""
    if "input.max_height" not in values:
        values = values | {"input.height": request.size[0], "input.width": request.size[1]}
    if request.is_deep:  # the other filters round to 8 bits
        filters = dict.fromkeys(only(values, "preprocess.resize.filter"), "linear")
        values = values | {"input.dtype": "float32"} | filters
    if request.classes:
        values = values | {"model.classes": relative(request.classes, request.output)}
    steps = [key.rpartition(".")[0] for key in values if key.startswith("head.")]
    try:
        text = write_spec(Settings.model_validate(nest(values)), {}, list(dict.fromkeys(steps)))
        return parse_spec(Source(str(request.output), text, request.output.parent))
    except ValidationError as error:
        key = key_at(error.errors()[0]["loc"])
        raise DetcError(f"`{key}` cannot be {values[key]}") from None
    except SpecError as error:
        raise without_place(error) from None


def translated(
    request: DraftRequest, values: Values, translate: Callable[[Spec], Translation]
) -> Translation:
    try:
        with quiet():
            return translate(drafted(request, values))
    except SpecError as error:
        raise without_place(error) from None


def without_place(error: SpecError) -> DetcError:
    """That is in a text that the user has never seen."""
    found = error.diagnostics[0]
    return DetcError(f"{found.message}: {found.hint}" if found.hint else found.message)


def spelled_out(spec: Spec, notes: Mapping[str, str]) -> str:
    usual = flatten(Settings(), with_defaults=True)
    full = fill(spec, {key: usual[key] for key in _SPELLED_OUT})
    return write_spec(full.settings, notes, spec.head_steps)


def cached_commit(
    repository: str, file: str, revision: str | None, kind: str = "model"
) -> str | None:
    """That of a file that was just loaded from the hub. A draft that names it cannot change."""
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(repository, file, revision=revision, repo_type=kind)
    return Path(cached).parents[file.count("/")].name if isinstance(cached, str) else None


def relative(path: Path, output: Path) -> str:
    """A spec and its weights in one tree can then move together."""
    path, folder = path.resolve(), output.parent.resolve()
    if not (path.is_relative_to(Path.cwd()) and folder.is_relative_to(Path.cwd())):
        return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else str(path)
    return Path(os.path.relpath(path, folder)).as_posix()
