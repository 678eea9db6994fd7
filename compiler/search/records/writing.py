"""From the records to a spec's settings."""

from collections.abc import Mapping
from typing import Any

from detc.compiler.frontends.shared.drafts import Values
from detc.compiler.search.records.candidate import Candidate, Choice, Decoder
from detc.compiler.search.records.feeding import Feeding
from detc.compiler.search.records.reading import FunctionReading, Reading, Span

Steps = dict[str, dict[str, Any]]


def values_of(candidate: Candidate, needs_a_layout: bool) -> Values:
    decoder, choice = candidate.decoder, candidate.choice
    head = _of_head(decoder, needs_a_layout) | {"select": "all" if choice.every_class else None}
    inputs = {"model.inputs": dict(decoder.reading.inputs) or None}
    selection = _of_choice(choice, is_rotated=decoder.has("angle"))
    return (
        inputs
        | values_of_feeding(candidate.feeding)
        | _dotted("head", head)
        | _dotted("postprocess", selection)
    )


def values_of_feeding(feeding: Feeding) -> Values:
    scaling = feeding.scaling
    statistics = {"mean": list(scaling.mean) or None, "std": list(scaling.std) or None}
    steps = feeding.fitting.steps() | {"normalize": statistics}
    model = {"color": feeding.colour, "range": scaling.range}
    return _dotted("model", model) | _dotted("preprocess", steps)


def _dotted(under: str, items: Mapping[str, Any]) -> Values:
    values: Values = {}
    for name, item in items.items():
        if isinstance(item, dict):
            values |= _dotted(f"{under}.{name}", item)
        elif item is not None:
            values[f"{under}.{name}"] = item
    return values


def _of_head(decoder: Decoder, needs_a_layout: bool) -> dict[str, Any]:
    reading = decoder.reading
    if isinstance(reading, FunctionReading):
        return {"function": reading.function}
    head: dict[str, Any] = {"score": decoder.score}
    if needs_a_layout:
        is_by_row = any(span.table.layout == "rows" and span.count > 1 for span in reading.spans)
        head["layout"] = "rows" if is_by_row else "columns"
    if decoder.lattice and (decoder.coding.needs_a_grid or reading.scoring.peaks):
        head["grid"] = decoder.lattice.arguments()
    for span in reading.spans:
        first, *others = span.table.outputs
        output = {"output": [first, *others] if others else first}
        head[span.step] = output | _arguments(decoder, reading, span)
    return head | {"boxes": head.get("boxes", {}) | decoder.coding.arguments()}


def _arguments(decoder: Decoder, reading: Reading, span: Span) -> dict[str, Any]:
    scoring, points = reading.scoring, decoder.points
    given: Steps = {
        "boxes": {"bins": reading.bins},
        "sides": {"count": 1 if span.count == 1 else None},
        "objectness": {"function": scoring.of_objectness},
        "scores": {
            "function": scoring.function,
            "background": scoring.background,
            "peaks": scoring.peaks,
        },
        "keypoints": {
            "count": span.count // span.each,
            "values": span.each,
            "order": "yx" if points and points.y_first else None,
            "at": points.at if points and str(points.at) != "xy" else None,
            "function": scoring.of_keypoints,
        },
        "masks": {"prototypes": reading.prototypes},
    }
    return {name: value for name, value in given.get(span.step, {}).items() if value != "none"}


def _of_choice(choice: Choice, *, is_rotated: bool) -> Steps:
    nms: dict[str, Any] = {
        "iou": choice.iou,
        "agnostic": choice.agnostic or None,
        "merge": "average" if choice.merges else None,
    }
    return {
        "threshold": {"score": choice.threshold},
        "top": {"n": choice.top},
        "nms": {"off": True} if choice.iou is None else nms,
        "limit": {"n": choice.limit},
        "restore": {
            "scale": None if choice.restore == "actual" else choice.restore,
            "clip": None if choice.clips or is_rotated else False,
        },
    }
