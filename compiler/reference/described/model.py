"""The untouched network, between the real libraries' own resize and NMS."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from detc.compiler.reference import Array, Placement, Rows, Rules, Trace
from detc.compiler.reference.described.head import Predicted, Reader
from detc.compiler.reference.described.network import Raw, Untouched
from detc.compiler.reference.interface import DoesNotFit, PredictedKeypoints, RowTable
from detc.compiler.reference.steps import pictures
from detc.compiler.reference.steps.masks import PrototypeMasks
from detc.compiler.reference.steps.placing import Layout, Size, canvas_of, placed
from detc.compiler.reference.steps.selection import Chosen, ScoredRows
from detc.compiler.spec.spec import Spec
from detc.runtime.pictures.loading import Pixels
from detc.runtime.results.boxes import boxes_of


@dataclass(frozen=True)
class DescribedReference:
    spec: Spec
    network: Untouched
    read: Reader
    rules: Rules

    name = "the reference"

    def run(
        self, pixels: Pixels, *, alone: bool = False, zoom: tuple[float, float] = (1, 1)
    ) -> Trace:
        steps = self.spec.settings.postprocess
        source, origin = pictures.cropped(pixels, self.spec.settings.preprocess.crop, zoom)
        layout, placement = placed(self.spec, pixels, source, origin)
        size = canvas_of(self.spec)
        if alone and layout.canvas != size:
            raise DoesNotFit
        canvas = on_the_canvas(self.spec, source, layout, size)[None]
        predicted = self.read(raw := self.network(canvas))
        scored = self._scored(raw, predicted)
        chosen = scored.chosen()
        boxes = placement.to_frame(boxes_of(chosen.positions(predicted.boxes).numpy()))
        masks = keypoints = None
        if predicted.prototypes is not None:
            blend = predicted.coefficients, predicted.prototypes
            masks = PrototypeMasks(scored, *blend, chosen.rows, layout, placement.source)
        if predicted.keypoints is not None:
            keypoints = _keypoints(predicted.keypoints, scored, chosen, placement)
        return Trace(
            Rows(boxes, chosen.scores.numpy(), chosen.labels.numpy()),
            placement,
            canvas[0].numpy(),
            {},
            scored,
            masks=None if steps.masks.off else masks,
            keypoints=None if steps.keypoints.off else keypoints,
            table=RowTable(
                predicted.boxes.numpy(),
                predicted.scores.numpy(),
                None if predicted.values is None else predicted.values.numpy(),
            ),
            inner_tops=self.network.inner_tops(
                canvas, lambda raw: self._scored(raw, self.read(raw))
            ),
        )

    def _scored(self, raw: Raw, predicted: Predicted) -> ScoredRows:
        every_class = self.spec.settings.head.select == "all"
        boxes, scores = predicted.boxes, predicted.scores
        return ScoredRows(raw, boxes, scores, self.rules, every_class, predicted.labels)


def on_the_canvas(spec: Spec, source: Pixels, layout: Layout, canvas: Size) -> Tensor:
    steps, model = spec.settings.preprocess, spec.settings.model
    planes = pictures.as_planes(pictures.resized(source, layout.resized, steps.resize.filter))
    (top, left), (height, width) = layout.offset, layout.resized
    margins = (left, canvas[1] - left - width, top, canvas[0] - top - height)
    if steps.pad.fill is not None:
        planes = pad(planes, margins, value=steps.pad.fill / 255)
    mean, std = (steps.normalize.mean or [0.0], steps.normalize.std or [1.0])
    planes = (planes - torch.tensor(mean)[:, None, None]) / torch.tensor(std)[:, None, None]
    planes = planes * (model.range or 1)
    if model.color == "bgr":
        planes = torch.cat([planes[:3].flip(0), planes[3:]])
    return pad(planes, margins) if steps.pad.fill is None else planes


def _keypoints(
    every: Tensor, scored: ScoredRows, chosen: Chosen, placement: Placement
) -> PredictedKeypoints:
    def in_frame(on_canvas: Array) -> tuple[Array, Array]:
        ones = np.ones_like(on_canvas[..., :1])
        points = np.concatenate([placement.points_to_frame(on_canvas[..., :2]), ones], axis=-1)
        return points, on_canvas[..., 2] if on_canvas.shape[-1] == 3 else ones[..., 0]

    def replay(box: Array, label: int) -> tuple[Array, Array]:
        if chosen.shares is None:
            return in_frame(every[scored.nearest(box)].numpy())
        nearest = (chosen.positions(scored.boxes) - torch.tensor(box)).abs().sum(1).argmin()
        return in_frame(chosen.positions(every)[nearest].numpy())

    return PredictedKeypoints(*in_frame(chosen.positions(every).numpy()), replay)
