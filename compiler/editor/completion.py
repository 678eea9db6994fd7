"""What may be written at a place in a spec."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from detc.compiler.common.formulas import FUNCTIONS
from detc.compiler.editor.outline import EXTEND, Mention, TokenRole, first_argument, outline
from detc.compiler.frontends.catalog import frontend_for
from detc.compiler.spec import vocabulary
from detc.compiler.spec.entries import Entry
from detc.compiler.spec.reading import Reader, lenient_spec
from detc.compiler.spec.schema import Removable
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import OFF, OPEN_STEPS, STAGE_BLOCKS, is_section, parent
from detc.grammar.source import Source, Span

_FLAGS = ("true", "false")


@dataclass(frozen=True)
class Offer:
    word: str
    role: TokenRole
    key: str
    """Whose description goes with it."""


def complete(source: Source, offset: int, read: Reader) -> list[Offer]:
    # With a letter at the cursor there is always a word to ask about, even in `nms(`.
    source = replace(source, text=f"{source.text[:offset]}x{source.text[offset:]}")
    mentions = outline(source.text)
    here = next((each for each in mentions if each.start <= offset < each.end), None)
    if here is None or here.token.type != "WORD":
        return []
    if here.role in (TokenRole.VALUE, TokenRole.FUNCTION):
        return list(_values(here.key))
    others = [each for each in mentions if each is not here]
    spec = _sketch(source, others, read)
    if here.role is not TokenRole.FIRST_ARGUMENT:
        return list(_names(parent(here.key), others, spec))
    return [*_values(first_argument(here.key)), *_names(here.key, others, spec)]


def _values(key: str) -> Iterator[Offer]:
    if vocabulary.has(key) and not is_section(key):
        words = _FLAGS if vocabulary.is_flag(key) else vocabulary.choices(key)
        yield from (Offer(word, TokenRole.VALUE, key) for word in words)
        if names := vocabulary.formula_names(key):
            yield from (Offer(name, TokenRole.VALUE, key) for name in names)
            yield from (Offer(name, TokenRole.FUNCTION, key) for name in FUNCTIONS)


def _names(owner: str, others: list[Mention], spec: Spec) -> Iterator[Offer]:
    if not vocabulary.has(owner) or not is_section(owner):
        return
    written = {mention.key for mention in others if mention.role is not TokenRole.VALUE}
    written |= {
        first_argument(each.key) for each in others if each.role is TokenRole.FIRST_ARGUMENT
    }
    absent = {*frontend_for(spec).absent_keys(spec), *written, *_rivals(owner, written)}
    if spec.uses("input"):  # only a detector has it
        absent |= set(STAGE_BLOCKS)
    if not owner and EXTEND not in written:
        yield Offer(EXTEND, TokenRole.KEYWORD, "")
    for name in vocabulary.names(owner):
        if (key := f"{owner}.{name}".lstrip(".")) not in absent:
            yield Offer(name, _role(key), key)
    is_empty = not any(parent(key) == owner for key in written)
    can_be_off = issubclass(vocabulary.section(owner), Removable) and f"{owner}.{OFF}" not in absent
    if is_empty and can_be_off:
        yield Offer(OFF, TokenRole.KEYWORD, owner)


def _rivals(owner: str, written: set[str]) -> set[str]:
    """The alternatives to what this file has chosen."""
    groups = [
        {f"{owner}.{name}" for name in group} for group in vocabulary.section(owner).alternatives
    ]
    others = [group for group in groups if not group & written]
    return set().union(*others) if len(others) < len(groups) else set()


def _role(key: str) -> TokenRole:
    if not parent(key):
        return TokenRole.BLOCK
    if is_section(key) or key in OPEN_STEPS:
        return TokenRole.STEP
    return TokenRole.ARGUMENT if parent(parent(key)) else TokenRole.SETTING


def _sketch(source: Source, mentions: list[Mention], read: Reader) -> Spec:
    """Enough of the spec to tell the kind of model: its blocks, its steps and its plain words."""
    entries, base = {}, None
    for mention in mentions:
        span = Span(source, mention.start, mention.end)
        if mention.key == EXTEND and mention.role is TokenRole.VALUE:
            base = (mention.text, span)
        elif mention.role is TokenRole.COMMENT or not vocabulary.has(mention.key):
            continue
        elif is_section(mention.key):
            entries[mention.key] = Entry(None, span)
        elif mention.role is TokenRole.VALUE:
            entries[mention.key] = Entry(mention.text, span)
    return lenient_spec(source, entries, base, read)
