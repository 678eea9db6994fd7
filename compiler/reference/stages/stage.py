"""A stage on the detections that it is given."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from detc.compiler.reference.described.formulas import value_of
from detc.compiler.reference.described.network import Raw, Untouched
from detc.compiler.reference.rows import Array
from detc.compiler.reference.stages import readings
from detc.compiler.reference.stages.cutting import Crop, Cutter
from detc.compiler.reference.stages.interface import Answer
from detc.compiler.reference.stages.readings import Reading
from detc.compiler.spec.schema.stage import READ_STEPS
from detc.compiler.spec.spec import Spec
from detc.runtime.pictures.loading import Pixels
from detc.runtime.results.detections import Detections


class OpenCvStage:
    def __init__(self, spec: Spec, network: Untouched, detectors_classes: Sequence[str]) -> None:
        self._spec, self._network, self._classes = spec, network, detectors_classes
        resize = spec.settings.preprocess.resize
        self._size = resize.width or 1, resize.height or 1
        self._cutter = Cutter(spec.settings.region, self._size)
        self.is_a_slice = self._cutter.is_a_slice

    def eligible(self, found: Detections) -> Array:
        region, wanted = self._spec.settings.region, np.ones(len(found), bool)
        if (only := region.only.classes) is not None:
            labels = [n for n, name in enumerate(self._classes) if n in only or name in only]
            wanted &= np.isin(found.labels, labels)
        if region.threshold.score is not None:
            wanted &= found.scores > np.float32(region.threshold.score)
        if region.least.pixels:
            wanted &= found._shapes.sides.min(1) >= np.float32(region.least.pixels)
        return wanted

    def chosen(self, found: Detections) -> Array:
        eligible = self.eligible(found)
        return eligible & (eligible.cumsum() <= self._spec.settings.region.limit.n)

    def answers(self, frame: Pixels, found: Detections, row: int) -> Iterator[Answer]:
        for crop in self._cutter.crops(frame, found, row):
            raw = self._network(self._canvas(crop.pixels))
            steps = (step for step in READ_STEPS if self._spec.uses(f"read.{step}"))
            yield Answer(crop.pixels, [self._read(step, raw, crop) for step in steps])

    def _canvas(self, pixels: Pixels) -> Tensor:
        model, given = self._spec.settings.model, self._spec.settings.preprocess.normalize
        scaled = (pixels / 255 - (given.mean or 0)) / (given.std or 1) * (model.range or 1)
        if model.color == "bgr":
            scaled = np.dstack([scaled[..., 2::-1], scaled[..., 3:]])
        return torch.tensor(scaled.transpose(2, 0, 1)[None].copy(), dtype=torch.float32)

    def _output(self, written: int | str, raw: Raw) -> Tensor:
        """Many tensors are named by numbers. An output's name goes first, then an index."""
        declared = self._network.declared(raw)
        if isinstance(written, int) and str(written) not in declared and written < len(declared):
            written = declared[written]
        return raw[str(written)][0].double()

    def _read(self, step: str, raw: Raw, crop: Crop) -> Reading:
        read = self._spec.settings.read
        written = getattr(read, step).output
        each = written if isinstance(written, list) else [written]
        outputs = [self._output(one, raw) for one in each]
        numbers = torch.cat([output.flatten() for output in outputs])
        match step:
            case "vector":
                unit = torch.nn.functional.normalize(numbers, dim=0)
                return readings.Vector((unit if read.vector.unit else numbers).numpy())
            case "classes":
                return readings.BestClass(_applied(read.classes.function, numbers))
            case "values":
                return readings.Values(_applied(read.values.function, numbers))
            case "points":
                return self._points(numbers.reshape(-1, read.points.values), crop.to_frame)
            case "peaks":
                return self._peaks([output.numpy() for output in outputs], crop.to_frame)
        columns = list(numbers.reshape(-1, outputs[0].shape[-1]).numpy().T)
        blank = {"first": 0, "last": -1}.get(str(read.text.blank), read.text.blank)
        columns.append(columns.pop(int(blank)))
        return readings.Text(np.transpose(columns))

    def _points(self, numbers: Tensor, to_frame: Array) -> Reading:
        given, ones = self._spec.settings.read.points, np.ones(len(numbers))

        def in_the_crop(xy: Tensor) -> Array:
            known = {"xy": xy, "canvas": torch.tensor(self._size)}
            return np.asarray((value_of(given.at, known).expand_as(xy) if given.at else xy).numpy())

        points = np.c_[in_the_crop(numbers[:, :2]), ones] @ to_frame.T
        if given.values == 2 or given.third == "score":
            scores = ones if given.values == 2 else numbers[:, 2].numpy()
            return readings.Points(np.c_[points, ones], scores)
        depths = in_the_crop(numbers[:, [2, 2]]) - in_the_crop(torch.zeros(1, 2))
        return readings.Points(np.c_[points, depths[:, 0] * np.hypot(*to_frame[:, 0])], ones)

    def _peaks(self, maps: list[Array], to_frame: Array) -> Reading:
        cells = [x.shape[1] for x in maps] if len(maps) == 2 else maps[0].shape[:0:-1]
        from_cells = to_frame * [*np.divide(self._size, cells), 1]
        return readings.Peaks(maps, from_cells, self._spec.settings.read.peaks.refine == "quarter")


def _applied(function: str, numbers: Tensor) -> Array:
    if function != "none":
        numbers = numbers.sigmoid() if function == "sigmoid" else numbers.softmax(0)
    return np.asarray(numbers.numpy())
