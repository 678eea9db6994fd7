"""Questions about the schema, asked by dotted key such as `postprocess.nms.iou`."""

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

from pydantic.fields import FieldInfo

from detc.compiler.spec.schema import Section, Settings
from detc.compiler.spec.schema.sections import NotCompared
from detc.compiler.spec.values import Between, Expect, Knows

OFF = "off"
ARGUMENTS = "model.arguments"
INPUTS = "model.inputs"
EACH = "postprocess.each"
OPEN_STEPS = (ARGUMENTS, INPUTS, EACH)
"""Written as steps, but with names of the user's own."""
UNNAMED = ("n", "score", "classes", "form", "output", "pixels")
"""The first arguments that people write without their names."""
STAGE_BLOCKS = ("region", "read")


def parent(key: str) -> str:
    return key.rpartition(".")[0]


def leaf(key: str) -> str:
    return key.rpartition(".")[2]


def key_at(location: Iterable[int | str]) -> str:
    """The setting that holds one of pydantic's locations, which may go on into its value."""
    key = ""
    for name in location:
        if not is_section(key):
            break
        key = f"{key}.{name}".lstrip(".")
    return key


@cache
def _annotation(key: str) -> Any:
    if not key:
        return Settings
    plain = field(key).annotation
    if isinstance(plain, type(Section)):  # on Python 3.10, `list[str]` passes for a `type`
        return plain
    return get_type_hints(_annotation(parent(key)), include_extras=True)[leaf(key)]


@lru_cache(maxsize=4096)  # an editor asks about any word
def has(key: str) -> bool:
    if not key:
        return True
    return has(parent(key)) and is_section(parent(key)) and leaf(key) in names(parent(key))


def field(key: str) -> FieldInfo:
    return section(parent(key)).model_fields[leaf(key)]


def is_compared(key: str) -> bool:
    """Whether another value of it makes a compiled model stale."""
    is_marked = any(isinstance(item, NotCompared) for item in field(key).metadata)
    return not is_marked and (not parent(key) or is_compared(parent(key)))


def is_flag(key: str) -> bool:
    return any(part is bool for part in _parts(_annotation(key)))


@cache
def formula_names(key: str) -> tuple[str, ...]:
    """What it may name, if it is a formula."""
    return next((part.names for part in _parts(_annotation(key)) if isinstance(part, Knows)), ())


def section(key: str) -> type[Section]:
    found: type[Section] = _annotation(key)
    return found


def is_section(key: str) -> bool:
    found = _annotation(key)
    return isinstance(found, type) and issubclass(found, Section)


def names(key: str) -> list[str]:
    """What may be written inside a section."""
    return [name for name in section(key).model_fields if name != OFF]


def all_keys(under: str = "") -> Iterator[str]:
    """Every block, step and setting, in the schema's order."""
    for name in names(under):
        key = f"{under}.{name}".lstrip(".")
        yield key
        if is_section(key):
            yield from all_keys(key)


def choices(key: str) -> list[str]:
    literals = (part for part in _parts(_annotation(key)) if get_origin(part) is Literal)
    return [str(choice) for literal in literals for choice in get_args(literal)]


def expectation(key: str) -> Expect:
    for part in _parts(_annotation(key)):
        if isinstance(part, Expect):
            return part
        if isinstance(part, Between | Knows):
            return Expect(part.description)
    return Expect(" or ".join(f"`{choice}`" for choice in choices(key)))


def _parts(annotation: Any) -> Iterator[Any]:
    """An annotation and all that is inside it, outermost first."""
    queue = [annotation]
    for part in queue:
        yield part
        queue.extend(reversed(get_args(part)))
