"""The model's own processor, `forward` and post-processing, with only what the spec changes."""

import inspect
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from detc.compiler.reference import Placement, Rows, Trace
from detc.compiler.reference.interface import RowTable
from detc.compiler.reference.prompts import Prompts
from detc.compiler.reference.rules import rules_of
from detc.compiler.reference.steps import pictures
from detc.compiler.reference.steps.masks import PrototypeMasks
from detc.compiler.reference.steps.placing import Layout, placed
from detc.compiler.reference.steps.selection import ScoredRows, choose, to_corners
from detc.compiler.reference.steps.tops import TorchTops
from detc.compiler.spec.spec import Spec
from detc.runtime.pictures.loading import Pixels
from detc.runtime.results.boxes import Upright


def takes_a_mask(model: Any) -> bool:
    return "pixel_mask" in inspect.signature(model.forward).parameters


class TransformersReference:
    name = "transformers"

    def __init__(
        self,
        written: Spec,
        spec: Spec,
        model: Any,
        processor: Any,
        class_names: Sequence[str],
        *,
        every_class: bool,
    ) -> None:
        """`spec` has its defaults. `every_class` serves only the proofs of ties."""
        self._written, self._spec = written.settings.preprocess, spec
        self._model, self._every_class = model, every_class
        self._processor = getattr(processor, "image_processor", processor)
        prompts = spec.settings.model.prompts
        self._prompts = Prompts(processor, prompts, model.config) if prompts else None
        self.rules, steps = rules_of(spec, class_names), written.settings.postprocess
        # The processor makes its own cuts, whatever detc takes them to be.
        self._added_rules = replace(self.rules, top=steps.top.n, limit=steps.limit.n or sys.maxsize)

    @torch.no_grad()
    def run(
        self, pixels: Pixels, *, alone: bool = False, zoom: tuple[float, float] = (1, 1)
    ) -> Trace:
        source, origin = pictures.cropped(pixels, self._written.crop, zoom)
        layout, placement = placed(self._spec, pixels, source, origin)
        inputs = self._inputs(source, layout)
        outputs = self._model(**inputs)
        head = partial(self._head, size=self._unit(layout, placement))
        tops = TorchTops(torch.no_grad()(lambda: head(self._model(**inputs))))
        canvas = inputs["pixel_values"][0].numpy()
        rows = self._rows(outputs, layout, placement)
        scored = head(outputs)
        table = RowTable(scored.boxes.numpy(), scored.scores.numpy())
        masks = None
        if "pred_masks" in outputs and not self._spec.settings.postprocess.masks.off:
            masks = _masks(outputs.pred_masks[0], scored, rows, layout, placement)
        return Trace(rows, placement, canvas, {}, scored, masks=masks, inner_tops=tops, table=table)

    def _inputs(self, source: Pixels, layout: Layout) -> dict[str, Tensor]:
        written, settings = self._written, self._spec.settings.preprocess
        options: dict[str, Any] = {}
        if written.resize.model_fields_set and settings.resize.filter != "owlv2":
            source = pictures.resized(source, layout.resized, settings.resize.filter)
            options["do_resize"] = False
        elif settings.resize.filter in ("antialias", "bicubic"):
            source = pictures.as_bytes(source)
        if written.normalize.model_fields_set:
            options |= {"do_rescale": True, "rescale_factor": 1 / 255}
            options["do_normalize"] = not written.normalize.off
            options |= {f"image_{name}": x for name, x in settings.normalize.statistics.items()}
        if written.pad.model_fields_set:
            canvas = dict(zip(("height", "width"), layout.canvas, strict=True))
            options |= {"do_pad": True, "pad_size": canvas}
        image = np.array(source if source.dtype == np.uint8 else source * 255)
        inputs = self._processor(
            image, return_tensors="pt", input_data_format="channels_last", **options
        )
        taken = {k: v for k, v in inputs.items() if k != "pixel_mask" or takes_a_mask(self._model)}
        return taken | (self._prompts.inputs if self._prompts else {})

    def _unit(self, layout: Layout, placement: Placement) -> tuple[float, float]:
        """What the model's boxes are fractions of, in the canvas's pixels."""
        if self._spec.settings.preprocess.resize.filter == "owlv2":
            down, across = np.divide(placement.resized, placement.source) * max(placement.source)
            return down, across
        of_the_canvas = self._spec.settings.postprocess.restore.fractions == "canvas"
        return layout.canvas if of_the_canvas else layout.resized

    def _rows(self, outputs: Any, layout: Layout, placement: Placement) -> Rows:
        if self._prompts:
            found = self._prompts.post_process(outputs, placement.source)
        else:
            (found,) = self._processor.post_process_object_detection(
                outputs, threshold=-1, target_sizes=[placement.source]
            )
        kept = choose(self._added_rules, found["boxes"], found["scores"], found["labels"])
        boxes, scores, labels = (
            found[name][kept].numpy() for name in ("boxes", "scores", "labels")
        )
        if self._spec.settings.postprocess.restore.fractions == "canvas":  # unlike the processor
            boxes = boxes * np.tile(np.divide(layout.canvas, placement.resized)[::-1], 2)
        if placement.clips:
            boxes = boxes.clip(0, np.tile(placement.source[::-1], 2))
        return Rows(Upright(boxes.astype(np.float32)).shifted(placement.origin), scores, labels)

    def _head(self, outputs: Any, size: tuple[float, float]) -> ScoredRows:
        """Only for proofs of ties, in which the processor's own result must fit it too."""
        logits = self._prompts.logits(outputs) if self._prompts else outputs.logits
        has_sigmoids = self._every_class or self._prompts
        scores = logits[0].sigmoid() if has_sigmoids else logits[0].softmax(1)[:, :-1]
        raw = {"logits": logits, "pred_boxes": outputs.pred_boxes}
        boxes = to_corners(outputs.pred_boxes[0]) * torch.tensor(size[::-1] * 2).float()
        return ScoredRows(raw, boxes, scores, self.rules, self._every_class)


def _masks(
    planes: Tensor, scored: ScoredRows, rows: Rows, layout: Layout, placement: Placement
) -> PrototypeMasks:
    """The processor does not say which query each detection is, but its box does."""
    ratio = np.tile(np.divide(placement.resized, placement.source)[::-1], 2)
    boxes = (scored.boxes.numpy() / ratio).astype(np.float32)
    if placement.clips:
        boxes = boxes.clip(0, np.tile(placement.source[::-1], 2))
    distances = abs(placement.to_source(rows.boxes.bounds)[:, None] - boxes).sum(axis=2)
    queries = torch.tensor(distances.argmin(axis=1))
    return PrototypeMasks(scored, None, planes, queries, layout, placement.source)
