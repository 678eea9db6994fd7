"""What a word means, and where a path leads."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from detc.compiler.editor.outline import EXTEND, Mention, TokenRole
from detc.compiler.spec import manual, vocabulary
from detc.compiler.spec.spec import locate
from detc.grammar.source import Source, Span
from detc.runtime.system import files

_NAME_A_FILE = (
    EXTEND,
    "model.weights",
    "model.onnx",
    "model.classes",
    "verify.annotations",
    "read.text.alphabet",
)
_NAME_A_FUNCTION = ("model.factory", "head.function", "verify.reference")
_EXTENDING = "**extend**\n\nStarts from another spec, whose values this file may replace."


@dataclass(frozen=True)
class Destination:
    path: Path
    line: int = 0


def meaning(mention: Mention) -> str | None:
    if mention.key == EXTEND:
        return _EXTENDING
    if not mention.key or not vocabulary.has(mention.key):
        return None
    if mention.role is TokenRole.FIRST_ARGUMENT and vocabulary.has(f"{mention.key}.{mention.text}"):
        return manual.hover(f"{mention.key}.{mention.text}")
    if mention.role in (TokenRole.VALUE, TokenRole.FUNCTION) and vocabulary.formula_names(
        mention.key
    ):
        return manual.hover_over(mention.text, mention.key)
    keys = [mention.key]
    if mention.role is not TokenRole.BLOCK and vocabulary.is_section(mention.key):
        keys += [f"{mention.key}.{name}" for name in vocabulary.names(mention.key)[:1]]
    return "\n\n---\n\n".join(map(manual.hover, keys))


def destination(source: Source, mention: Mention) -> Destination | None:
    if mention.role is not TokenRole.VALUE or mention.in_a_list:
        return None
    written, function = mention.text, ""
    if mention.key in _NAME_A_FUNCTION:
        written, _, function = written.rpartition(":")
    elif mention.key == "model.transformers":
        written += "/config.json"
    elif mention.key not in _NAME_A_FILE and not mention.key.startswith(vocabulary.EACH):
        return None
    path = locate(written, Span(source, mention.start, mention.end))
    if not os.path.isfile(path):  # noqa: PTH113  (pathlib's raises on a name that is too long)
        return None
    return Destination(path, _line_of(function, path) if function else 0)


def _line_of(function: str, path: Path) -> int:
    name = re.escape(function.partition(".")[0]).encode()
    definition = re.compile(rb"(def|class)\s+%s\b|%s\s*=" % (name, name))
    lines = enumerate(files.read(path).splitlines())
    return next((number for number, line in lines if definition.match(line)), 0)
