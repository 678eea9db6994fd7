"""The names of a model's classes, from any of the files that people keep them in."""

import re
from collections.abc import Iterable
from pathlib import Path

import yaml

from detc.compiler.spec.class_tables import read_table
from detc.compiler.spec.text import read_text
from detc.runtime.errors import DetcError, first_line

_QUOTED = re.compile("[\"'\u201c\u201e\u2018](.+)[\"'\u201d\u201c\u2019],?")
_NUMBERED = re.compile(r"([0-9]{1,6})(?:\s*[:=,;)\t]\s*|\.\s+|( +))(\S.*)")
_IN_A_NUMBER = re.compile("[0-9]+,[0-9]")
_COMMENT = re.compile(r"(#|//)\s*[^\W\d]")
_LABEL_MAP = re.compile(r"^item\s*:?\s*\{", re.MULTILINE)
_STRUCTURED = re.compile(r"""\A\s*(\{|\[(\s*["'{]|\s*$|[^\]\n]*,))|^names\s*:""", re.MULTILINE)
_LISTS = ("names", "id2label", "categories", "classes", "labels")
"""Where a data.yaml, a transformers config, a COCO file and others keep them."""


def read_class_names(path: Path) -> list[str]:
    """A name's place in the list, from 0, is its label."""
    text = read_text(path)
    if "\0" in text:
        raise DetcError(f"{path} is not text: is it the right file?")
    if _LABEL_MAP.search(text):
        raise DetcError(f"{path} is a TensorFlow label map: write its names one to a line")
    is_structured = path.suffix.lower() in (".yaml", ".yml", ".json") or _STRUCTURED.search(text)
    if is_structured and not isinstance(tree := _parsed(path, text), str):
        return _from_a_tree(path, tree)
    lines = _checked(path, [line.strip(" \r") for line in text.rstrip("\r\n ").split("\n")])
    if (table := read_table(path, lines)) is not None:
        return _in_order(path, table)
    return _from_lines(path, [line.strip() for line in lines])


def _parsed(path: Path, text: str) -> object:
    """JSON is YAML too. This loader leaves every value as text, so `no` and `007` stay names."""
    try:
        return yaml.load(text.expandtabs(), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"see line {mark.line + 1}" if mark else first_line(error)
        raise DetcError(f"{path} is neither YAML nor JSON: {cause}") from None


def _from_a_tree(path: Path, tree: object) -> list[str]:
    if isinstance(tree, dict):
        tree = next((tree[key] for key in _LISTS if isinstance(tree.get(key), list | dict)), tree)
    if isinstance(tree, list) and tree and all(isinstance(item, dict) for item in tree):
        return _in_order(path, [(item.get("id"), item.get("name")) for item in tree])
    if isinstance(tree, list):
        return _in_order(path, [(str(label), name) for label, name in enumerate(tree)])
    if isinstance(tree, dict) and all(map(_is_a_label, tree)):
        return _in_order(path, tree.items())
    pairs = tree.items() if isinstance(tree, dict) else ()
    return _in_order(path, [(label, name) for name, label in pairs])


def _is_a_label(text: object) -> bool:
    return isinstance(text, str) and bool(re.fullmatch("[0-9]{1,6}", text))


def _in_order(path: Path, pairs: Iterable[tuple[object, object]]) -> list[str]:
    numbered = []
    for label, name in pairs:
        if not (_is_a_label(label) and isinstance(name, str) and name):
            raise DetcError(f"{path} holds no list of names, such as `names` in a data.yaml")
        # YAML reads JSON's escape of an emoji as two halves.
        whole = name.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        numbered.append((int(str(label)), whole))
    if not numbered:
        raise DetcError(f"{path} names no class")
    numbered.sort()
    for expected, (label, name) in enumerate(numbered, min(numbered[0][0], 1)):
        if label != expected:
            raise DetcError(f"{path} gives `{name}` the number {label}, where {expected} is next")
    return [name for _, name in numbered]


def _checked(path: Path, lines: list[str]) -> list[str]:
    """To skip a line or to keep it would shift every later label, if that were the wrong guess."""
    while len(lines) > 1 and re.fullmatch(r"\s*|[,;]{2,}", lines[-1]):  # a sheet's unused rows
        lines = lines[:-1]
    may_be_comments = not all(map(_COMMENT.match, lines))
    for number, line in enumerate(lines, 1):
        if not line.strip():
            raise DetcError(f"line {number} of {path} is empty: each line must name one class")
        if may_be_comments and _COMMENT.match(line):
            raise DetcError(f"line {number} of {path} looks like a comment: remove it")
    return lines


def _from_lines(path: Path, lines: list[str]) -> list[str]:
    if all(line.startswith("- ") for line in lines):
        return _unquoted([line[2:].strip() for line in lines])
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    if len(numbered) == len(lines) > 1 and not _are_quantities(numbered):
        labels, names = [match[1] for match in numbered], [match[3] for match in numbered]
        return _in_order(path, zip(labels, _unquoted(names), strict=True))
    return _unquoted(lines)


def _are_quantities(lines: list[re.Match[str]]) -> bool:
    """Such as `1,5 l` or `2 stars`, where the number is part of the name."""
    if all(_IN_A_NUMBER.match(line[0]) for line in lines):
        return True
    if not any(line[2] for line in lines):
        return False
    numbers, first = [int(line[1]) for line in lines], int(lines[0][1])
    is_a_count = first < 2 and numbers == list(range(first, first + len(lines)))
    units = {line[3].removesuffix("s") for line in lines}
    return not is_a_count or len(units) <= len(lines) / 2


def _unquoted(names: list[str]) -> list[str]:
    quoted = [_QUOTED.fullmatch(name) for name in names]
    if all(quoted):  # pasted from a list in code
        return [match[1] for match in quoted if match]
    listed = all(name.endswith(",") for name in names[:-1] or names)
    return [name.removesuffix(",") for name in names] if listed else names
