"""A spec's file, the files it extends and its overrides, merged into one checked `Spec`."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from detc.compiler.common.errors import SpecError
from detc.compiler.spec import foreign, vocabulary
from detc.compiler.spec.binding import Binder
from detc.compiler.spec.entries import Entries, Entry, merge, nest
from detc.compiler.spec.migrations import where_it_is_now
from detc.compiler.spec.overrides import bind_override
from detc.compiler.spec.rules import RULES, Constraint, check_rules, has_decimal_comma
from detc.compiler.spec.schema import Settings
from detc.compiler.spec.shorthands import with_a_grid
from detc.compiler.spec.spec import Spec, locate
from detc.compiler.spec.text import read_text
from detc.grammar import syntax
from detc.grammar.diagnostics import Diagnostic, respelt
from detc.grammar.parser import parse
from detc.grammar.source import Source, Span
from detc.runtime.errors import DetcError
from detc.runtime.system.files import real

MAX_EXTEND_DEPTH = 32
_MAX_SHOWN = 50

Reader = Callable[[Path], Source]


def read_source(path: Path) -> Source:
    return Source(str(path), read_text(path), path.parent)


def parse_spec(
    source: Source,
    overrides: Sequence[str] = (),
    rules: Callable[[Spec], Iterable[Constraint]] = lambda spec: RULES,
    read: Reader = read_source,
) -> Spec:
    """Raises one `SpecError` with all that is wrong."""
    found: list[Diagnostic] = []
    entries = _entries(source, (real(Path(source.name)),), found, read)
    for override in overrides:
        entries = merge(entries, bind_override(override, found))
    misnamed = bool(found)
    spec, refused = _spec(source, entries, found)
    found += check_rules(spec, rules(spec), refused, misnamed=misnamed)
    if found:
        raise SpecError(*_abridged(sorted(found, key=_position)))
    return spec


def parse_stored(text: str) -> Settings:
    """A compiled model's own spec. What this release does not know in it is left out."""
    ignored: list[Diagnostic] = []
    source = Source("the model's spec", text)
    return _spec(source, _entries(source, (), ignored, read_source), ignored)[0].settings


def lenient_spec(
    source: Source, written: Entries, base: tuple[str, Span] | None, read: Reader
) -> Spec:
    """Whatever is sound in an unfinished text. `base` is its `extend`'s path, and where that is."""
    ignored: list[Diagnostic] = []
    inherited: Entries = {}
    if base:
        with suppress(DetcError):
            inherited = _entries(read(where_it_is_now(locate(*base))), (), ignored, read)
    return _spec(source, merge(inherited, written), ignored)[0]


def _spec(source: Source, entries: Entries, found: list[Diagnostic]) -> tuple[Spec, set[str]]:
    """Also gives the keys whose values were refused."""
    settings, refused = _validate(entries, found)
    if (in_full := with_a_grid(entries, settings.head, found)) is not entries:
        settings, _ = _validate(in_full, [])
    spans = {key: entry.span for key, entry in in_full.items()}
    return Spec(settings, {"": Span(source, 0, 0)} | spans), refused


def _entries(
    source: Source, chain: tuple[Path, ...], found: list[Diagnostic], read: Reader
) -> Entries:
    tree, errors = parse(source)
    if errors and (yaml := foreign.as_yaml(source)):
        raise SpecError(yaml)
    found += errors
    if tree is None:
        raise SpecError(*found)
    base: Entries = {}
    for extend in tree.extends:
        try:
            base_source, longer = _base(extend, chain, read, first=extend is tree.extends[0])
        except SpecError as error:
            found += error.diagnostics
        else:
            base = _entries(base_source, longer, found, read)
    binder = Binder(found)
    for block in tree.blocks:
        binder.block(block)
    return merge(base, binder.entries)


def _base(
    extend: syntax.Extend, chain: tuple[Path, ...], read: Reader, *, first: bool
) -> tuple[Source, tuple[Path, ...]]:
    keyword, span = extend.keyword, extend.path.span
    if keyword.value.lower() != "extend":
        message, hint = f"unexpected `{keyword.value}`", "did you mean `extend`?"
        raise SpecError(Diagnostic(message, keyword.span, hint, replacement="extend"))
    if not first:
        raise SpecError(Diagnostic("a spec has one base", span, "let that base extend this file"))
    path = where_it_is_now(locate(extend.path.value, span))
    try:
        source = read(path)
    except DetcError as error:
        raise SpecError(Diagnostic(str(error), span, "paths are relative to this file")) from None
    if path.resolve() in chain:
        raise SpecError(Diagnostic("`extend` goes in a circle", span, "this leads back here"))
    if len(chain) > MAX_EXTEND_DEPTH:
        message = f"`extend` goes more than {MAX_EXTEND_DEPTH} files deep"
        raise SpecError(Diagnostic(message, span, "merge some of them"))
    return source, (*chain, path.resolve())


def _validate(entries: Entries, found: list[Diagnostic]) -> tuple[Settings, set[str]]:
    """The settings without their bad values, so that checking can go on, and those values' keys."""
    values = {key: entry.value for key, entry in entries.items() if entry.value is not None}
    if str(values.get("export.outputs")).lower() == "deepstream":
        values = {"input.dtype": "float32", "input.layout": "nchw"} | values
    try:
        return Settings.model_validate(nest(values)), set()
    except ValidationError as error:
        refused = {vocabulary.key_at(detail["loc"]) for detail in error.errors()}
    found += [_bad_value(key, entries[key]) for key in refused]
    rest = {key: value for key, value in values.items() if key not in refused}
    return Settings.model_validate(nest(rest)), refused


def _bad_value(key: str, entry: Entry) -> Diagnostic:
    name, choices = vocabulary.leaf(key), vocabulary.choices(key)
    if name in vocabulary.UNNAMED and key.count(".") == 2:
        name = vocabulary.leaf(vocabulary.parent(key))
    shown = entry.span.text if len(entry.span.text) < 40 and "\n" not in entry.span.text else None
    message = f"`{name}` cannot be `{shown}`" if shown else f"`{name}` cannot take this value"
    if hint := foreign.for_value(key, entry.value):
        return Diagnostic(message, entry.span, hint)
    if ours := foreign.synonym(key, entry.value):
        return Diagnostic(message, entry.span, f"did you mean `{ours}`?", replacement=ours)
    if choices:
        return respelt(Diagnostic(message, entry.span), str(entry.value), choices)
    hint = f"expected {vocabulary.expectation(key).description}"
    if has_decimal_comma(entry.span):
        hint += "; write decimals with a point"
    return Diagnostic(message, entry.span, hint)


def _abridged(found: list[Diagnostic]) -> list[Diagnostic]:
    if len(found) <= _MAX_SHOWN:
        return found
    return [*found[:_MAX_SHOWN], Diagnostic(f"and {len(found) - _MAX_SHOWN} more errors")]


def _position(diagnostic: Diagnostic) -> tuple[str, int]:
    span = diagnostic.span
    return (span.source.name, span.start) if span else ("", 0)
