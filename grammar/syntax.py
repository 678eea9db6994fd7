"""The syntax tree."""

from dataclasses import dataclass

from detc.grammar.source import Span


@dataclass(frozen=True)
class Number:
    value: int | float
    span: Span


@dataclass(frozen=True)
class String:
    value: str
    span: Span


@dataclass(frozen=True)
class Word:
    value: str
    span: Span


@dataclass(frozen=True)
class List:
    items: tuple["Literal", ...]
    span: Span


Literal = Number | String | Word | List


@dataclass(frozen=True)
class Setting:
    name: Word
    value: Literal


@dataclass(frozen=True)
class Call:
    name: Word
    arguments: tuple[Setting | Literal, ...]


@dataclass(frozen=True)
class Block:
    name: Word
    items: tuple[Setting | Call, ...]


@dataclass(frozen=True)
class Extend:
    keyword: Word
    path: String


@dataclass(frozen=True)
class File:
    extends: tuple[Extend, ...]
    blocks: tuple[Block, ...]
