"""A family's own way with a picture, at the size that this file takes."""

from detc.compiler.frontends.described.search.families import Family
from detc.compiler.frontends.described.search.subject import Subject
from detc.compiler.frontends.shared import processors
from detc.compiler.frontends.shared.drafts import Values, only, without
from detc.compiler.reference.interface import DoesNotFit
from detc.compiler.reference.steps.placing import Size, layout_of
from detc.runtime.pictures.loading import count_pages

SIZES = tuple(
    f"preprocess.{key}"
    for key in (
        *(f"resize.{name}" for name in ("height", "width", "fit", "min", "max", "multiple", "off")),
        *(f"pad.{name}" for name in ("height", "width", "multiple")),
    )
)
_ROUND = "preprocess.resize.round"
_STRIDE = 32
PREDICTORS_SIZE = (640, 640)
"""Ultralytics' predictor runs a file of free size at this, whatever size the file records."""


def feeding(subject: Subject, family: Family) -> Values:
    """The colour, the scaling and the fitting."""
    values = only(family.values, ("model.color", "model.range", "preprocess."))
    if subject.companions and "class_scores" in family.metadata:
        saved, bare = subject.companions, subject.spec({})
        values = only(values, "model.")
        values |= processors.before_the_network(bare, saved.processor, saved.kind)
        values = without(values, "preprocess.normalize.off")
    if not subject.fixed_size:
        free = _for_a_free_size(subject, family, values)
        if (canvas := canvas_of(subject, free)) and subject.runs_at(canvas):
            return for_its_pixels(subject, free)
    return for_its_pixels(subject, _onto(subject, values, subject.working_size))


def for_its_pixels(subject: Subject, values: Values) -> Values:
    if subject.picture.takes_bytes:
        values = without(values, "preprocess.normalize.") | {"model.range": 255}
    if subject.channels == 3:
        return values
    statistics = only(values, "preprocess.normalize.")
    each = {key: [round(sum(own) / 3, 3)] * subject.channels for key, own in statistics.items()}
    if subject.channels < 3:
        return values | each | {"model.color": "rgb"}
    if subject.export:  # Ultralytics swaps only three channels back from OpenCV's order
        has_pages = any(count_pages(path, 1) > 1 for path in subject.request.pictures[:1])
        is_swapped = subject.channels == 4 and not has_pages
        return values | each | {"model.color": "bgr" if is_swapped else "rgb"}
    return values | each


def canvas_of(subject: Subject, values: Values) -> Size | None:
    """For the user's frames."""
    try:
        return layout_of(subject.spec(values).settings.preprocess, subject.request.size).canvas
    except DoesNotFit:
        return None


def stretched(values: Values, size: Size) -> Values:
    rest = without(values, (*SIZES, _ROUND, "preprocess.pad."))
    return rest | {"preprocess.resize.height": size[0], "preprocess.resize.width": size[1]}


def letterboxed(values: Values, size: Size) -> Values:
    return _padded(values, size) | {"preprocess.resize.fit": list(size)}


def at_its_own_size(values: Values, size: Size) -> Values:
    return without(_padded(values, size), "preprocess.resize.")


def _padded(values: Values, size: Size) -> Values:
    sides = {"preprocess.pad.height": size[0], "preprocess.pad.width": size[1]}
    if values.get(_ROUND) == "detr":  # it goes only with `min` and `max`
        values = without(values, _ROUND)
    return without(values, SIZES) | sides


def _onto(subject: Subject, values: Values, size: Size) -> Values:
    if only(values, ("preprocess.resize.height", "preprocess.resize.min")):
        return stretched(values, size)
    if "preprocess.resize.fit" not in values and frames_fit_in(subject, size):
        return at_its_own_size(values, size)
    return {"preprocess.resize.filter": "opencv"} | letterboxed(values, size)


def frames_fit_in(subject: Subject, size: Size) -> bool:
    height, width = subject.request.largest or subject.request.size
    return height <= size[0] and width <= size[1]


def _for_a_free_size(subject: Subject, family: Family, values: Values) -> Values:
    rule, size = family.spec.settings.family.size, subject.recorded_size
    if rule == "frame":
        return as_large_as_the_frame(subject, values)
    if rule == "fitted":
        stride = (subject.export and subject.export.stride) or _STRIDE
        fit = {"preprocess.resize.fit": list(PREDICTORS_SIZE if size else family.canvas)}
        return without(values, SIZES) | fit | {"preprocess.pad.multiple": stride}
    if size or not only(values, "preprocess.resize."):
        return _onto(subject, values, size or family.canvas)
    return values


def as_large_as_the_frame(subject: Subject, values: Values) -> Values:
    height, width = (side + -side % _STRIDE for side in subject.request.size)
    return stretched(values, (height, width))
