"""The untouched network, between the real libraries' own resize and NMS."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from detc.compiler.frontends.described.function import HeadFunction
from detc.compiler.frontends.described.masks import PrototypeMasks
from detc.compiler.frontends.described.source import Raw, Source
from detc.compiler.frontends.pytorch import pictures
from detc.compiler.frontends.pytorch.selection import Rules, ScoredRows, to_corners
from detc.compiler.program import Geometry, Size
from detc.compiler.program.described import Cells, Columns, ReadColumns, Scores
from detc.compiler.reference import Array, Placement, Rows, Trace
from detc.compiler.reference.interface import DoesNotFit, PredictedKeypoints
from detc.compiler.spec.spec import Spec
from detc.runtime.pictures import Pixels


class DescribedReference:
    name = "the reference"

    def __init__(
        self,
        spec: Spec,
        canvas: Size,
        source: Source,
        head: HeadFunction | ReadColumns,
        rules: Rules,
    ) -> None:
        self._spec, self._canvas, self._source = spec, canvas, source
        self._head, self._rules = head, rules

    def run(
        self, pixels: Pixels, *, alone: bool = False, zoom: tuple[float, float] = (1, 1)
    ) -> Trace:
        source, origin = pictures.cropped(pixels, self._spec.settings.preprocess.crop, zoom)
        geometry, placement = pictures.placed(self._spec, pixels, source, origin)
        if alone and geometry.canvas != self._canvas:
            raise DoesNotFit  # the head is laid out for one canvas
        canvas = self._on_the_canvas(source, geometry)[None]
        scored = self._read(self._source(canvas))
        chosen, scores, labels = scored.chosen()
        boxes = placement.to_frame(scored.boxes[chosen].numpy())
        return Trace(
            Rows(boxes, scores.numpy(), labels.numpy()),
            placement,
            canvas[0].numpy(),
            {},
            scored,
            masks=self._masks(scored, chosen, geometry),
            keypoints=self._keypoints(scored, chosen, placement),
            inner_tops=self._source.inner_tops(canvas, self._read),
        )

    def _on_the_canvas(self, source: Pixels, geometry: Geometry) -> Tensor:
        steps, model = self._spec.settings.preprocess, self._spec.settings.model
        planes = pictures.as_planes(pictures.resized(source, geometry.extent, steps.resize.filter))
        (top, left), (height, width) = geometry.offset, geometry.extent
        margins = (left, self._canvas[1] - left - width, top, self._canvas[0] - top - height)
        if steps.pad.fill is not None:
            planes = pad(planes, margins, value=steps.pad.fill / 255)
        mean, std = (steps.normalize.mean or [0.0], steps.normalize.std or [1.0])
        planes = (planes - torch.tensor(mean)[:, None, None]) / torch.tensor(std)[:, None, None]
        planes = planes * (model.range or 1)
        if model.color == "bgr":
            planes = torch.cat([planes[:3].flip(0), planes[3:]])
        return pad(planes, margins) if steps.pad.fill is None else planes

    def _read(self, raw: Raw) -> ScoredRows:
        if isinstance(head := self._head, HeadFunction):
            boxes, scores = head(raw)
            return ScoredRows(raw, boxes[0], scores[0], self._rules)
        scores = _scores(raw, head.scores)
        if head.objectness:
            scores = scores * _scores(raw, head.objectness)
        labels = None if head.labels is None else _columns(raw, head.labels)[:, 0].long()
        return ScoredRows(raw, self._boxes(raw, head), scores, self._rules, labels)

    def _boxes(self, raw: Raw, head: ReadColumns) -> Tensor:
        numbers, code = _columns(raw, head.boxes), head.code
        if not isinstance(code, Cells):
            corners = to_corners(numbers) if code.centred else numbers
            return corners * torch.tensor(code.unit[::-1] * 2)
        levels = []
        for stride in code.strides:
            rows, columns = (torch.arange(side // stride) for side in self._canvas)
            cells = torch.cartesian_prod(rows, columns).flip(1)
            own, numbers = numbers[: len(cells)], numbers[len(cells) :]
            levels.append(torch.cat([own[:, :2] + cells, own[:, 2:].exp()], dim=1) * stride)
        return to_corners(torch.cat(levels))

    def _masks(
        self, scored: ScoredRows, chosen: Tensor, geometry: Geometry
    ) -> PrototypeMasks | None:
        head = self._head
        if isinstance(head, HeadFunction) or not (head.coefficients and head.prototypes):
            return None
        coefficients = _columns(scored.raw, head.coefficients)
        return PrototypeMasks(
            scored, coefficients, scored.raw[head.prototypes][0], chosen, geometry
        )

    def _keypoints(
        self, scored: ScoredRows, chosen: Tensor, placement: Placement
    ) -> PredictedKeypoints | None:
        if isinstance(head := self._head, HeadFunction) or head.keypoints is None:
            return None
        every = _columns(scored.raw, head.keypoints).unflatten(1, (-1, head.values_per_keypoint))

        def of(rows: Tensor) -> tuple[Array, Array]:
            own = every[rows].numpy()
            ones = np.ones_like(own[..., :1])
            points = np.concatenate([placement.to_frame(own[..., :2]), ones], axis=-1)
            return points, own[..., 2] if head.values_per_keypoint == 3 else ones[..., 0]

        return PredictedKeypoints(*of(chosen), lambda box, label: of(scored.nearest(box)))


def _columns(raw: Raw, columns: Columns) -> Tensor:
    output = raw[columns.output][0].float()
    table = output.T if columns.transposed else output.reshape(len(output), -1)
    return table.narrow(1, columns.start, columns.count)


def _scores(raw: Raw, scores: Scores) -> Tensor:
    values = _columns(raw, scores.columns)
    if scores.activation != "none":
        values = values.sigmoid() if scores.activation == "sigmoid" else values.softmax(1)
    if scores.background == "none":
        return values
    return values[:, 1:] if scores.background == "first" else values[:, :-1]
