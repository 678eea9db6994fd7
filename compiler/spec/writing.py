"""Settings back to `.det` text."""

from collections.abc import Iterator, Mapping
from typing import Any

from detc.compiler.spec import vocabulary
from detc.compiler.spec.schema import Removable, Section, Settings, Step
from detc.grammar.formatter import quoted

_WIDTH = 100


def write_spec(settings: Settings, notes: Mapping[str, str] | None = None) -> str:
    """Writes what was set. `notes` puts a comment above the item with that dotted key."""
    blocks = [
        "\n".join([f"{name} {{", *lines, "}\n"])
        for name, block in _given(settings)
        if (lines := list(_items(name, block, notes or {})))
    ]
    return "\n".join(blocks)


def _given(section: Section) -> Iterator[tuple[str, Any]]:
    for name, value in section:
        if name in section.model_fields_set and value is not None and name != vocabulary.OFF:
            yield name, value


def _items(block: str, section: Section, notes: Mapping[str, str]) -> Iterator[str]:
    for name, value in _given(section):
        key = f"{block}.{name}"
        yield from (f"  # {line}" for line in notes.get(key, "").splitlines())
        if isinstance(value, Step):
            yield f"  {name}({_arguments(key, value)})"
        else:
            yield f"  {name} = {write_value(key, value)}"


def _arguments(key: str, step: Step) -> str:
    if isinstance(step, Removable) and step.off:
        return vocabulary.OFF
    given = {name: write_value(f"{key}.{name}", value) for name, value in _given(step)}
    return ", ".join(
        text if name in vocabulary.UNNAMED else f"{name} = {text}" for name, text in given.items()
    )


def write_value(key: str, value: Any) -> str:
    if isinstance(value, list):
        return _list([write_value(key, item) for item in value])
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and not (vocabulary.choices(key) or vocabulary.is_section(key)):
        return quoted(value)
    return str(value).removesuffix(".0") if key == "model.anchors.sizes" else str(value)


def _list(items: list[str]) -> str:
    if len(", ".join(items)) < _WIDTH - 20:
        return f"[{', '.join(items)}]"
    lines = ["   "]
    for item in items:
        if len(lines[-1]) + len(item) + 2 > _WIDTH:
            lines.append("   ")
        lines[-1] += f" {item},"
    return "\n".join(["[", *lines, "  ]"])
