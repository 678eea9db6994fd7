"""`--set key=value`: one more layer on top of a spec's files."""

import re

from detc.compiler.spec import vocabulary
from detc.compiler.spec.binding import Binder
from detc.compiler.spec.entries import Entries
from detc.compiler.spec.vocabulary import EACH, OPEN_STEPS, parent
from detc.grammar import syntax
from detc.grammar.diagnostics import Diagnostic
from detc.grammar.parser import ParseError, parse_value
from detc.grammar.source import Source, Span

_SOURCE_NAME = "--set"
_SHAPE = re.compile(r"\s*(\w+)\.(\w+)(?:\.(\w+))?\s*=\s*(\S.*?)\s*")


def is_override(span: Span) -> bool:
    return span.source.name == _SOURCE_NAME


def bind_override(text: str, diagnostics: list[Diagnostic]) -> Entries:
    source = Source(_SOURCE_NAME, text)
    binder = Binder(diagnostics)
    match = _SHAPE.fullmatch(text)
    if match is None:
        hint = "write it like `postprocess.nms.iou=0.6`"
        binder.error("this is not a setting", Span(source, 0, len(text)), hint)
        return {}
    *names, value = (Span(source, *match.span(i)) for i in range(1, 5) if match[i])
    key = _key(binder, names)
    if key is None:
        return {}
    try:
        if key in OPEN_STEPS:
            binder.error("this names no argument", value, f"write `{key}.name=value`")
        elif parent(key) == EACH and value.text[0] not in "\"'":  # a shell eats quotes
            binder.open_value(key, syntax.String(value.text, value))
        elif parent(key) in OPEN_STEPS:
            binder.open_value(key, parse_value(value))
        elif vocabulary.is_section(key):
            binder.first_argument(key, parse_value(value))
        else:
            binder.value(key, _value(key, value))
    except ParseError as error:
        diagnostics.append(error.diagnostic)
    return binder.entries


def _key(binder: Binder, names: list[Span]) -> str | None:
    key = ""
    for name, noun in zip(names, ("block", "setting", "argument"), strict=False):
        if key in OPEN_STEPS:
            binder.add(key, None, name)
            return f"{key}.{name.text}"
        if not vocabulary.is_section(key):
            binder.error(f"`{key}` is a setting, not a step", name, "remove this")
            return None
        found = binder.lookup(key, syntax.Word(name.text, name), noun)
        if found is None:
            return None
        key = found
        if vocabulary.is_section(key):
            binder.add(key, None, name)
    return key


def _value(key: str, span: Span) -> syntax.Literal:
    """A shell eats quotes, so text needs none."""
    kind = vocabulary.expectation(key).kind
    is_literal = span.text[0] in "\"'[" or (kind == "path" and span.text.isdigit())
    return parse_value(span) if kind == "plain" or is_literal else syntax.String(span.text, span)
