"""A spec and its transformers model to a program."""

from collections.abc import Iterator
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
from detc.compiler.frontends.transformers.loading import load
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
from detc.compiler.program.network import Shape
from detc.compiler.reference.transformers import TransformersReference, takes_a_mask
from detc.compiler.spec import resources
from detc.compiler.spec.rules import ONE_SIZE
from detc.compiler.spec.spec import Spec
from detc.grammar.diagnostics import Diagnostic
from detc.runtime.system.progress import announce

_LOGITS, _BOXES = "logits", "pred_boxes"
_SUSPECTS = (
    "check its weights, the `threshold` of your post-processing, and your processor's `size` and "
    "`filter`. A batch of mixed sizes is padded, which changes a DETR's answer"
)


def translate(written: Spec, live: object | None = None) -> Translation:
    loaded = load(written, live)
    announce("Planning")
    model, kind = loaded.model, processors.kind_of(written, loaded.processor)
    require_numbers(written, model)
    _require_masks_to_be_off(written, model)
    if not getattr(model.config, "use_focal_loss", True):
        message = "this model has `use_focal_loss` off, for which its processor is wrong"
        raise written.at(KEY).error(message, "describe it with a `factory` and a `head`")
    processors.require_a_size_that_it_takes(written, loaded.processor)
    own = processors.before_the_network(written, loaded.processor, kind)
    spec = fill(written, own)
    geometry = resolve_geometry(spec)
    _require_one_size(spec, geometry)

    call = partial(_call, resized=geometry.extent)
    queries, names = _count_queries(model.config), _class_names(spec, model)
    columns = len(names) if kind.every_class else len(names) + 1
    rows = kind.most_rows(queries, len(names))
    if kind.every_class and (written.settings.postprocess.top.n or 0) > rows:
        message = f"this model's processor gives at most {rows} pairs"
        raise spec.at("postprocess.top.n").error(message, "lower this")
    own |= processors.after_the_network(kind, rows)
    spec = fill(spec, own)
    spec = fill(spec, nms_bounds(spec))
    resources.thresholds(spec, names)
    only = resources.labels(spec, names)

    steps = Assembly(spec, geometry, len(names))
    outputs: dict[str, Shape] = {_LOGITS: (queries, columns), _BOXES: (queries, 4)}
    layers = network(model, call, signature=geometry.extent)
    raw = steps.add(Predict(spec.at("model.network"), steps.canvas, layers, outputs)).result
    logits = whole_rows(_LOGITS, columns)
    scores = Scores(logits, "sigmoid") if kind.every_class else Scores(logits, "softmax", "last")
    of_the_canvas = spec.settings.postprocess.restore.fractions == "canvas"
    code = plain_boxes(
        Grid(geometry.canvas if of_the_canvas else geometry.extent), centred=True, fractions=True
    )
    read = steps.add(ReadColumns(spec.at("head"), raw, whole_rows(_BOXES, 4), code, scores))
    found = steps.detections_among(read, only, every_class=kind.every_class)
    steps.class_scores(read, found, restored := steps.restored(found))
    steps.outputs(restored)
    doubts = list(_doubts_about_padding(spec, loaded.processor, geometry))

    return Translation(
        program=replace(steps.program(names), takes_bars=False),
        reference=TransformersReference(
            written, spec, model, loaded.processor, names, every_class=kind.every_class
        ),
        spec=spec,
        own_keys=frozenset({*own, "model.classes"}),
        weights_sha256=weights_hash(model),
        traits=_traits(model, call, (1, spec.settings.input.channels, *geometry.canvas)),
        libraries=("torch", "torchvision", "transformers"),
        warnings=tuple(doubts),
        suspects=_SUSPECTS,
        notes=tuple(f"{doubt.message}: {doubt.hint}" for doubt in doubts),
    )


def _traits(model: Any, call: Call, canvas: Shape) -> dict[str, str]:
    traits = layer_traits(model) | config_traits(model.config.to_dict())
    if has_code_of_its_own(model):
        with torch.no_grad(), Recorder(model, picture := torch.zeros(canvas)) as recorder:
            outputs = call(model, picture)
        traits[CODE_TRAIT] = recorder.digest(outputs)
    return traits


class GivesMasks(SpecError):
    """The spec has not asked for them to be left out."""


def _require_masks_to_be_off(spec: Spec, model: Any) -> None:
    """transformers loads only the detector of such a checkpoint, so its config must tell."""
    kinds = [*(kind.__name__ for kind in type(model).__mro__), *(model.config.architectures or ())]
    if any("Segmentation" in kind for kind in kinds) and not spec.settings.postprocess.masks.off:
        message = "this model also gives masks, which detc cannot compile yet"
        hint = "for its boxes alone, add `masks(off)` to `postprocess`"
        raise GivesMasks(spec.at(KEY).problem(message, hint))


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


def _call(model: Any, canvas: Tensor, *, resized: Size) -> list[Tensor]:
    masks = {}
    if canvas.shape[2:] != resized and takes_a_mask(model):
        rows, columns = (
            torch.arange(side) < own for side, own in zip(canvas.shape[2:], resized, strict=True)
        )
        masks["pixel_mask"] = (rows[:, None] & columns).long().expand(len(canvas), -1, -1)
    outputs = model(pixel_values=canvas, **masks)
    return [outputs[_LOGITS], outputs[_BOXES]]


def _require_one_size(spec: Spec, geometry: Geometry) -> None:
    place = spec.at("input.max_height")
    if geometry.resized is None:
        message = "pictures of mixed sizes would be padded, which changes a DETR's answer"
        raise place.error(message, ONE_SIZE)


def _count_queries(config: Any) -> int:
    if getattr(config, "two_stage", False):
        return int(config.two_stage_num_proposals)
    return int(getattr(config, "num_detection_tokens", None) or config.num_queries)


def _class_names(spec: Spec, model: Any) -> list[str]:
    count = model.config.num_labels
    if (given := resources.class_count(spec)) not in (None, count):
        hint = "index = label, and there is no background"
        raise spec.at("model.classes").error(f"the model has {count} classes, not {given}", hint)
    own = [str(model.config.id2label.get(label, label)) for label in range(count)]
    return resources.class_names(spec) or own
