"""Finds where each of a head's steps lies in the network's outputs."""

from collections import defaultdict

from detc.compiler.frontends.shared.defaults import filled
from detc.compiler.program import Size
from detc.compiler.program.described import Cells, Columns, Coordinates, ReadColumns, Scores
from detc.compiler.spec.schema import Head
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import leaf
from detc.grammar.diagnostics import suggest

Shapes = dict[str, tuple[int, ...]]
"""Each output's, for one picture and with the batch axis."""


def read_columns(spec: Spec, shapes: Shapes, classes: int, canvas: Size) -> ReadColumns:
    head, steps = spec.settings.head, spec.settings.postprocess
    prototypes = _prototypes(spec, shapes, canvas) if spec.uses("head.masks") else None
    widths = _widths(spec, classes, shapes[prototypes][1] if prototypes else 0)
    by_output: dict[str, dict[str, int]] = defaultdict(dict)
    for key in spec.head_steps:
        name = leaf(key)
        output = _output(spec, key, getattr(head, name).output, shapes)
        by_output[output][name] = widths[name]
    found: dict[str, Columns] = {}
    for output, own in by_output.items():
        found |= _lay_out(spec, output, shapes[output], own)
    rows = _count_rows(spec, found, shapes)
    objectness = found.get("objectness")
    return ReadColumns(
        spec.at("head"),
        boxes=found["boxes"],
        code=_code(spec, head, rows, canvas),
        scores=Scores(found["scores"], head.scores.function, head.scores.background),
        objectness=None if objectness is None else Scores(objectness, head.objectness.function),
        labels=found.get("labels"),
        keypoints=None if steps.keypoints.off else found.get("keypoints"),
        values_per_keypoint=head.keypoints.values,
        coefficients=None if steps.masks.off else found.get("masks"),
        prototypes=None if steps.masks.off else prototypes,
    )


def _widths(spec: Spec, classes: int, prototypes: int) -> dict[str, int]:
    head = spec.settings.head
    scores = classes if head.scores.background == "none" else classes + 1
    return {
        "boxes": 4,
        "objectness": 1,
        "scores": 1 if spec.uses("head.labels") else scores,
        "labels": 1,
        "keypoints": (head.keypoints.count or 0) * head.keypoints.values,
        "masks": prototypes,
    }


def _output(spec: Spec, key: str, written: int | str | None, shapes: Shapes) -> str:
    names, place = list(shapes), spec.at(key)
    if written is None and len(names) != 1:
        raise place.error(f"the network has {len(names)} outputs: {listed(shapes)}", "name one")
    if str(written) in names:
        return str(written)
    if isinstance(written, str):
        raise place.error(f"the network has no output `{written}`", suggest(written, names))
    if (written or 0) >= len(names):
        raise place.error(f"the network has no output {written}", f"it has {listed(shapes)}")
    return names[written or 0]


def listed(shapes: Shapes) -> str:
    return ", ".join(f"`{name}` {list(shape)}" for name, shape in shapes.items())


def _prototypes(spec: Spec, shapes: Shapes, canvas: Size) -> str:
    key = "head.masks.prototypes"
    name = _output(spec, key, filled(spec.settings.head.masks.prototypes), shapes)
    shape = shapes[name]
    stride = canvas[0] // shape[2] if len(shape) == 4 else 0
    if tuple(cells * stride for cells in shape[2:]) != canvas:
        hint = (
            f"prototypes are [B,P,H,W], and cover the {canvas[0]}x{canvas[1]} canvas in whole cells"
        )
        raise spec.at(key).error(f"`{name}` is {list(shape)}", hint)
    return name


def _lay_out(
    spec: Spec, output: str, shape: tuple[int, ...], widths: dict[str, int]
) -> dict[str, Columns]:
    needed, layout = sum(widths.values()), spec.settings.head.layout
    place, what = spec.at(f"head.{next(iter(widths))}"), f"`{output}` is {list(shape)}"
    sizes = (*shape[1:], 1) if len(shape) == 2 else shape[1:]
    if len(sizes) != 2 or shape[0] != 1:
        hint = "columns lie in [B,rows,columns] or [B,columns,rows]. For others, write a `function`"
        raise place.error(what, hint)
    fitting = [way for way, size in zip(("columns", "rows"), sizes, strict=True) if size == needed]
    if not fitting:
        parts = " + ".join(f"{width} for `{name}`" for name, width in widths.items())
        spare = min(sizes) - needed
        gap = f"{spare} left over" if spare > 0 else f"{-spare} missing"
        message = f"{what}, and the head takes {needed} columns of it: {parts}"
        raise place.error(message, f"that is {gap}: check `classes` and the steps")
    if len(fitting) > 1 and layout is None:
        hint = "add `layout = rows` if each row is a detection, or else `layout = columns`"
        raise place.error(f"{what}, so its {needed} columns may lie on either axis", hint)
    transposed = (layout if len(fitting) > 1 else fitting[0]) == "columns"
    found, start = {}, 0
    for name, width in widths.items():
        found[name] = Columns(output, start, width, transposed)
        start += width
    return found


def _count_rows(spec: Spec, found: dict[str, Columns], shapes: Shapes) -> int:
    counts = {own.output: shapes[own.output][-1 if own.transposed else 1] for own in found.values()}
    if len(set(counts.values())) > 1:
        message = f"these differ in their rows: {listed({name: shapes[name] for name in counts})}"
        raise spec.at("head").error(message, "for such outputs, write a `function`")
    return next(iter(counts.values()))


def _code(spec: Spec, head: Head, rows: int, canvas: Size) -> Coordinates | Cells:
    if (strides := head.boxes.strides) is None:
        unit = canvas if head.boxes.units == "fraction" else (1, 1)
        return Coordinates(head.boxes.format == "cxcywh", unit)
    if (cells := count_cells(strides, canvas)) != rows:
        message = f"these give {cells} cells on {canvas[0]}x{canvas[1]}, and there are {rows} rows"
        raise spec.at("head.boxes.strides").error(message, "give the stride of each level")
    return Cells(tuple(strides))


def count_cells(strides: list[int], canvas: Size) -> int:
    return sum((canvas[0] // stride) * (canvas[1] // stride) for stride in strides)
