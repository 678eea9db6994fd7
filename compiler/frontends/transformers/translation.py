"""A spec and its transformers model to a program."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from detc.compiler.common.errors import SpecError
from detc.compiler.frontends.building.assembly import Assembly
from detc.compiler.frontends.building.geometry import resolve_geometry
from detc.compiler.frontends.interface import CODE_TRAIT, Translation
from detc.compiler.frontends.pytorch.networks import Call, network
from detc.compiler.frontends.pytorch.tracing import Recorder, has_code_of_its_own
from detc.compiler.frontends.pytorch.weights import layer_traits, require_numbers, weights_hash
from detc.compiler.frontends.shared import processors
from detc.compiler.frontends.shared.defaults import fill, nms_bounds
from detc.compiler.frontends.shared.processors import KEY
from detc.compiler.frontends.transformers.loading import SEGMENTER, load
from detc.compiler.frontends.transformers.prompts import with_its_prompts
from detc.compiler.frontends.transformers.traits import config_traits
from detc.compiler.program import Geometry, Size
from detc.compiler.program.described import (
    Grid,
    Predict,
    ReadColumns,
    Scores,
    plain_boxes,
    whole_rows,
)
from detc.compiler.program.network import Network, Shape
from detc.compiler.reference.transformers import TransformersReference, takes_a_mask
from detc.compiler.spec import resources
from detc.compiler.spec.rules import ONE_SIZE, unfit_keys
from detc.compiler.spec.spec import Spec
from detc.grammar.diagnostics import Diagnostic
from detc.runtime.system.progress import announce

_LOGITS, _BOXES, _MASKS = "logits", "pred_boxes", "pred_masks"
_SUSPECTS = (
    "check its weights, the `threshold` of your post-processing, and your processor's `size` and "
    "`filter`. A batch of mixed sizes is padded, which changes a DETR's answer"
)


def translate(written: Spec, live: object | None = None) -> Translation:
    loaded = load(written, live)
    announce("Planning")
    model, kind = loaded.model, processors.kind_of(written, loaded.processor)
    require_numbers(written, model)
    has_masks = _gives_masks(written, model)
    if not getattr(model.config, "use_focal_loss", True):
        message = "this model has `use_focal_loss` off, for which its processor is wrong"
        raise written.at(KEY).error(message, "describe it with a `factory` and a `head`")
    processors.require_a_size_that_it_takes(written, loaded.processor)
    of_the_processor = processors.before_the_network(written, loaded.processor, kind)
    spec = fill(written, of_the_processor)
    _require_its_own_squaring(spec, loaded.processor, kind)
    geometry = resolve_geometry(spec)
    _require_one_size(spec, geometry, has_masks=has_masks)

    module, names = model, _class_names(spec, model)
    if kind.takes_prompts:
        module = with_its_prompts(spec, model, loaded.whole_processor.tokenizer)
    queries = module.queries if kind.takes_prompts else _count_queries(model.config)
    rows = kind.most_rows(queries, len(names))
    if kind.every_class and (written.settings.postprocess.top.n or 0) > rows:
        message = f"this model's processor gives at most {rows} pairs"
        raise spec.at("postprocess.top.n").error(message, "lower this")
    of_the_processor |= processors.after_the_network(kind, rows)
    spec = fill(spec, of_the_processor | ({"postprocess.masks.form": "image"} if has_masks else {}))
    spec = fill(spec, nms_bounds(spec))
    resources.thresholds(spec, names)

    shapes: dict[str, Shape] = {
        _LOGITS: (queries, len(names) + kind.has_a_background),
        _BOXES: (queries, 4),
    }
    if has_masks:
        stride = model.config.mask_downsample_ratio
        shapes[_MASKS] = (queries, *(side // stride for side in geometry.canvas))
    call = partial(_call, resized=geometry.extent, names=tuple(shapes))
    layers = network(module, call, signature=(geometry.extent, has_masks))
    steps = _assembled(spec, geometry, kind, names, layers, shapes)
    doubts = list(_doubts_about_padding(spec, loaded.processor, geometry))
    reference = TransformersReference(
        written,
        spec,
        model,
        loaded.whole_processor or loaded.processor,
        names,
        every_class=kind.every_class,
    )
    return Translation(
        program=replace(steps.program(names), takes_bars=False),
        reference=reference,
        spec=spec,
        own_keys=frozenset({*of_the_processor, "model.classes"}),
        weights_sha256=weights_hash(model),
        traits=_traits(model, module, call, (1, spec.settings.input.channels, *geometry.canvas)),
        libraries=("torch", "torchvision", "transformers"),
        warnings=tuple(doubts),
        suspects=_SUSPECTS,
        notes=tuple(f"{doubt.message}: {doubt.hint}" for doubt in doubts),
    )


def _assembled(
    spec: Spec,
    geometry: Geometry,
    kind: processors.Kind,
    names: list[str],
    layers: Network,
    shapes: dict[str, Shape],
) -> Assembly:
    steps = Assembly(spec, geometry, len(names))
    raw = steps.add(Predict(spec.at("model.network"), steps.canvas, layers, shapes)).result
    logits = whole_rows(_LOGITS, shapes[_LOGITS][1])
    scores = (
        Scores(logits, "softmax", "last") if kind.has_a_background else Scores(logits, "sigmoid")
    )
    code = plain_boxes(Grid(_unit_of_boxes(spec, geometry)), centred=True, fractions=True)
    read = steps.add(ReadColumns(spec.at("head"), raw, whole_rows(_BOXES, 4), code, scores))
    only, masks = resources.labels(spec, names), None
    found = steps.detections_among(read, only, every_class=kind.every_class)
    steps.class_scores(read, found, restored := steps.restored(found))
    if _MASKS in shapes:
        masks = steps.masks_from_planes(raw, found, restored, _MASKS, coefficients=None)
    steps.outputs(restored, masks)
    return steps


def _unit_of_boxes(spec: Spec, geometry: Geometry) -> tuple[float, float]:
    """The size, in the canvas's pixels, that they are fractions of."""
    if spec.settings.preprocess.resize.filter == "owlv2":  # the square that it is padded to
        height, width = geometry.region.height, geometry.region.width
        side = max(height, width)
        return geometry.extent[0] * side / height, geometry.extent[1] * side / width
    of_the_canvas = spec.settings.postprocess.restore.fractions == "canvas"
    return geometry.canvas if of_the_canvas else geometry.extent


def _traits(model: Any, module: Any, call: Call, canvas: Shape) -> dict[str, str]:
    traits = layer_traits(model) | config_traits(model.config.to_dict())
    if has_code_of_its_own(model):
        with torch.no_grad(), Recorder(module, picture := torch.zeros(canvas)) as recorder:
            outputs = call(module, picture)
        traits[CODE_TRAIT] = recorder.digest(outputs)
    return traits


class GivesMasks(SpecError):
    """The spec has not asked for them to be left out."""


def _gives_masks(spec: Spec, model: Any) -> bool:
    """Of another segmenter's checkpoint only the detector is loaded, so its config must tell."""
    classes = [kind.__name__ for kind in type(model).__mro__]
    if spec.settings.postprocess.masks.off:
        return False
    if SEGMENTER in classes:
        return True
    if any("Segmentation" in name for name in (*classes, *(model.config.architectures or ()))):
        message = "this model also gives masks, and detc compiles only those of RF-DETR"
        hint = "for its boxes alone, add `masks(off)` to `postprocess`"
        raise GivesMasks(spec.at(KEY).problem(message, hint))
    for problem in unfit_keys(spec, ["postprocess.masks"], "a model that gives no masks"):
        raise SpecError(problem)
    return False


def _require_its_own_squaring(spec: Spec, processor: Any, kind: processors.Kind) -> None:
    """OWLv2's boxes are fractions of the square that its processor makes, and so of no other."""
    steps, size = spec.settings.preprocess, dict(processor.size or {})
    if "owlv2" not in (kind.filter, steps.resize.filter):
        return
    of_the_processor = (kind.filter, size.get("height"), size.get("width"))
    if (
        steps.resize.filter,
        steps.resize.height,
        steps.resize.width,
    ) != of_the_processor or spec.uses("preprocess.pad"):
        message = "the filter `owlv2` goes only with OWLv2, at its own size and with no `pad`"
        raise spec.at("preprocess.resize").error(message, "remove `resize` and `pad`")
    if not processor.do_pad:
        raise spec.at(KEY).error("its processor does not pad", "turn its `do_pad` on")


def _doubts_about_padding(spec: Spec, processor: Any, geometry: Geometry) -> Iterator[Diagnostic]:
    """With a `pad_size`, the processor scales the labels of training to the padded canvas."""
    place = spec.at("postprocess.restore.fractions")
    if (
        getattr(processor, "pad_size", None)
        and geometry.canvas != geometry.extent
        and not place.written
    ):
        message = (
            "its processor has a `pad_size`, so its boxes may be fractions of the padded canvas"
        )
        hint = "write `restore(fractions = canvas)` if it was trained so, or else `= picture`"
        yield place.warning(message, hint)


def _call(model: Any, canvas: Tensor, *, resized: Size, names: Sequence[str]) -> list[Tensor]:
    masks = {}
    if canvas.shape[2:] != resized and takes_a_mask(model):
        rows, columns = (
            torch.arange(side) < filled
            for side, filled in zip(canvas.shape[2:], resized, strict=True)
        )
        masks["pixel_mask"] = (rows[:, None] & columns).long().expand(len(canvas), -1, -1)
    outputs = model(pixel_values=canvas, **masks)
    return [outputs[name] for name in names]


def _require_one_size(spec: Spec, geometry: Geometry, *, has_masks: bool) -> None:
    place, filter_name = spec.at("input.max_height"), spec.settings.preprocess.resize.filter
    if spec.settings.input.max_height and (has_masks or filter_name in ("bicubic", "owlv2")):
        what = "masks are" if has_masks else "filter is"
        raise place.error(f"this model's {what} only for frames of one size", ONE_SIZE)
    if geometry.resized is None:
        message = "pictures of mixed sizes would be padded, which changes a DETR's answer"
        raise place.error(message, ONE_SIZE)


def _count_queries(config: Any) -> int:
    if getattr(config, "two_stage", False):
        return int(config.two_stage_num_proposals)
    return int(getattr(config, "num_detection_tokens", None) or config.num_queries)


def _class_names(spec: Spec, model: Any) -> list[str]:
    prompts = spec.settings.model.prompts
    count = len(prompts) if prompts else model.config.num_labels
    if (given := resources.class_count(spec)) not in (None, count):
        hint = (
            "give one for each prompt" if prompts else "index = label, and there is no background"
        )
        raise spec.at("model.classes").error(f"the model has {count} classes, not {given}", hint)
    of_the_model = prompts or [
        str(model.config.id2label.get(label, label)) for label in range(count)
    ]
    return resources.class_names(spec) or of_the_model
