"""What is legal in a spec, but probably wrong."""

from collections.abc import Iterator

from detc.compiler.spec import vocabulary
from detc.compiler.spec.spec import Spec
from detc.grammar.diagnostics import Diagnostic

# Every stock Mask R-CNN's. Once the model is loaded, its own is in the spec.
_USUAL_LIMIT = 100
_GIGABYTE = 1e9


def cautions(spec: Spec) -> list[Diagnostic]:
    return [*_scale(spec), *_candidates(spec), *_masks(spec)]


def _scale(spec: Spec) -> Iterator[Diagnostic]:
    for key in ("preprocess.normalize.mean", "preprocess.normalize.std"):
        if key in spec.spans and max(spec[key]) > 1.5:
            scaled = ", ".join(f"{value / 255:.3f}" for value in spec[key])
            message = f"`{vocabulary.leaf(key)}` is on a scale of 0 to 1, whatever the input's type"
            yield spec.warning(key, message, f"did you mean [{scaled}]?")


def _candidates(spec: Spec) -> Iterator[Diagnostic]:
    limit, candidates = spec["postprocess.limit.n"], spec["postprocess.nms.candidates"]
    if limit and candidates and limit > candidates:
        message = f"{candidates} candidates can never fill a `limit` of {limit}"
        yield spec.warning("postprocess.nms.candidates", message, "raise this, or lower `limit`")


def _masks(spec: Spec) -> Iterator[Diagnostic]:
    given, masks = spec.settings.input, spec.settings.postprocess.masks
    pixels = (given.height or given.max_height or 0) * (given.width or given.max_width or 0)
    size = 4 * given.batch * (spec["postprocess.limit.n"] or _USUAL_LIMIT) * pixels
    if masks.form == "image" and size > _GIGABYTE:
        message = f"pasting these masks takes {size / _GIGABYTE:.1f} GB on every run"
        yield spec.warning("postprocess.masks.form", message, "use `box`, or lower `limit`")
