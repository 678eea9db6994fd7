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
from detc.compiler.reference.rules import rules_of
from detc.compiler.reference.steps import pictures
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
        self._model, self._processor, self._every_class = model, processor, every_class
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
        head = partial(self._head, size=self._unit(layout))
        tops = TorchTops(torch.no_grad()(lambda: head(self._model(**inputs))))
        canvas = inputs["pixel_values"][0].numpy()
        rows = self._rows(outputs, layout, placement)
        scored = head(outputs)
        table = RowTable(scored.boxes.numpy(), scored.scores.numpy())
        return Trace(rows, placement, canvas, {}, scored, inner_tops=tops, table=table)

    def _inputs(self, source: Pixels, layout: Layout) -> dict[str, Tensor]:
        written, settings = self._written, self._spec.settings.preprocess
        options: dict[str, Any] = {}
        if written.resize.model_fields_set:
            source = pictures.resized(source, layout.resized, settings.resize.filter)
            options["do_resize"] = False
        elif settings.resize.filter == "antialias":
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
        return {k: v for k, v in inputs.items() if k != "pixel_mask" or takes_a_mask(self._model)}

    def _unit(self, layout: Layout) -> tuple[int, int]:
        of_the_canvas = self._spec.settings.postprocess.restore.fractions == "canvas"
        return layout.canvas if of_the_canvas else layout.resized

    def _rows(self, outputs: Any, layout: Layout, placement: Placement) -> Rows:
        (found,) = self._processor.post_process_object_detection(
            outputs, threshold=-1, target_sizes=[placement.source]
        )
        kept = choose(self._added_rules, found["boxes"], found["scores"], found["labels"])
        boxes, scores, labels = (
            found[name][kept].numpy() for name in ("boxes", "scores", "labels")
        )
        # Exactly 1, unless `restore` says otherwise than the processor.
        boxes = boxes * np.tile(np.divide(self._unit(layout), placement.resized)[::-1], 2)
        if placement.clips:
            boxes = boxes.clip(0, np.tile(placement.source[::-1], 2))
        return Rows(Upright(boxes.astype(np.float32)).shifted(placement.origin), scores, labels)

    def _head(self, outputs: Any, size: tuple[int, int]) -> ScoredRows:
        """Only for proofs of ties, in which the processor's own result must fit it too."""
        logits, corners = outputs.logits[0], to_corners(outputs.pred_boxes[0])
        scores = logits.sigmoid() if self._every_class else logits.softmax(1)[:, :-1]
        raw = {"logits": outputs.logits, "pred_boxes": outputs.pred_boxes}
        boxes = corners * torch.tensor(size[::-1] * 2)
        return ScoredRows(raw, boxes, scores, self.rules, self._every_class)
