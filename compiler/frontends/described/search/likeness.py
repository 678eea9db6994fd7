"""How much a file is like a family's typical one, in points. Names and metadata only add to it."""

import math
from fnmatch import fnmatchcase
from statistics import fmean

from detc.compiler.frontends.described.naming import Shapes
from detc.compiler.frontends.described.search.binding import Binding
from detc.compiler.frontends.described.search.families import Example, Family
from detc.compiler.frontends.described.search.subject import Subject
from detc.compiler.reference.steps.placing import Size

FOR_A_RECORD = 4
FOR_A_DEPARTURE = -1
FOR_A_SMALLER_CUT = 1
FOR_RESTLESS_SCORES = -3
FOR_CHOOSING_TWICE = -2
FOR_THE_CLASS_NAMES = 1.5
_FOR_ALL_UNREAD = -4


def is_recorded(subject: Subject, family: Family) -> bool:
    """Whether the file's metadata says that it is of this family."""
    has, agree = subject.about, []
    for number, (key, pattern) in enumerate(family.metadata.items()):
        if key in has or number == 0:  # earlier releases wrote only the first
            agree.append(fnmatchcase(has.get(key, "").lower(), pattern.lower()))
    return bool(agree) and all(agree)


def of_the_inputs(subject: Subject, family: Family) -> float:
    picture, further = subject.picture, subject.feedings[0]["model.inputs"] or {}
    return (
        0.25 * (picture.name == family.inputs[0].name)
        + 0.5 * (subject.fixed_size == family.canvas)
        + 0.5 * (picture.channels_last == family.has_channels_last)
        + 0.5 * (len(further) == len(family.inputs) - 1)
    )


def of_the_outputs(family: Family, binding: Binding, shapes: Shapes, canvas: Size) -> float:
    each = [_of_a_step(family, binding, step, shapes, canvas) for step in binding.tables]
    unread, usual = len(shapes) - len(binding.outputs), len(family.outputs) - _count_read(family)
    # Rows that a grid counts, and labels that are whole, are seldom so by chance.
    is_telling = "labels" in binding.tables or any(key.endswith("strides") for key in binding.head)
    return (
        fmean(each)
        + (len(shapes) == len(family.outputs))
        + _FOR_ALL_UNREAD * max(0, unread - usual) / len(shapes)
        + is_telling
    )


def of_a_function(family: Family, shapes: Shapes) -> float:
    """It takes every output, in their order, so only the very same channels will do."""
    if [_channels(shape) for shape in shapes.values()] != [
        _channels(example.shape) for example in family.outputs
    ]:
        return -math.inf
    return 5 + fmean(example.name in shapes for example in family.outputs)


def _channels(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape[:2], 0, 0) if len(shape) == 4 else shape


def _count_read(family: Family) -> int:
    read = {example for step in family.steps for example in family.examples_for(step)}
    return len(read) + ("masks" in family.steps)


def _of_a_step(family: Family, binding: Binding, step: str, shapes: Shapes, canvas: Size) -> float:
    table, examples = binding.tables[step], family.examples_for(step)
    name, example = table.outputs[0], examples[0]
    rows, width = _rows_and_width(example)
    own_rows = math.prod(shapes[name]) // table.width
    as_dense = math.isclose(
        own_rows / math.prod(canvas), rows / math.prod(family.canvas), rel_tol=0.1
    )
    is_chosen = family.spec.settings.postprocess.nms.off
    return (
        (name == example.name)
        + (
            len(table.outputs) == len(examples)
            and _form(shapes[name], table.width) == _form(example.shape, width)
        )
        + (table.width == width)
        + (own_rows == rows if is_chosen else as_dense)
        + 0.1 * (list(shapes).index(name) == family.outputs.index(example))
    )


def _rows_and_width(example: Example) -> tuple[int, int]:
    """A typical file has more rows than columns, and any planes have their channels first."""
    sides = example.shape[1:]
    width = (
        1
        if len(sides) == 1
        else min(sides)
        if len(sides) == 2
        else sides[0 if len(sides) == 3 else -1]
    )
    return math.prod(sides) // width, width


def _form(shape: tuple[int, ...], width: int) -> tuple[int, bool]:
    return len(shape), shape[-1] == width
