"""Builds a program, with the steps that every kind of model shares. The spec has its defaults."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from detc.compiler.common.opset import BF16_OPSET
from detc.compiler.frontends.building.geometry import input_format, nominal, size_rule
from detc.compiler.program import Export, Geometry, GraphInput, Program, Ref, Step, kinds
from detc.compiler.program.described import ClassScores, Columns, ReadColumns, Select
from detc.compiler.program.limits import require_within_limits
from detc.compiler.program.outputs import Outputs, PrototypeMasks, Restore
from detc.compiler.program.postprocess import (
    Limit,
    Merge,
    Nms,
    Only,
    P,
    Rank,
    ReadControls,
    Threshold,
    Top,
)
from detc.compiler.program.preprocess import Crop, Input, Normalize, Pad, Resize
from detc.compiler.spec import resources
from detc.compiler.spec.resolved import Selection
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import DetcError
from detc.runtime.model import contract
from detc.runtime.model.metadata import MaskFormat
from detc.runtime.system.listing import find_pictures

S = TypeVar("S", bound=Step)

_MOST_CALIBRATION_PICTURES = 256


class Assembly:
    """It starts with the steps that lead to the `canvas`. A frontend adds the rest, in order."""

    def __init__(self, spec: Spec, geometry: Geometry, classes: int) -> None:
        self.spec, self.geometry, self.frame = spec, geometry, input_format(spec)
        self.selection = Selection.of(spec)
        self._inputs: list[GraphInput] = []
        self._steps: list[Step] = []
        pictures, self.source = self._cropped()
        self._controls = self._read_controls(classes)
        # Linear resizing commutes with `normalize`, so a large frame is never whole in float.
        place, resize = spec.at("preprocess.resize"), spec.settings.preprocess.resize
        rule, filter_name = size_rule(spec), resize.filter or "linear"
        step = self.add(Resize(place, pictures, self.source, rule, geometry.extent, filter_name))
        self.resized = step.size
        if spec.settings.preprocess.pad.fill is None:
            self.canvas = self._padded(self._normalized(step.result))
        else:
            self.canvas = self._normalized(self._padded(step.result))

    def add(self, step: S) -> S:
        self._steps.append(step)
        return step

    def _cropped(self) -> tuple[Ref[kinds.Pictures], Ref[kinds.Sizes]]:
        images, sizes = Ref(None, contract.IMAGES, kinds.Images), None
        self._inputs.append(GraphInput(images, self.frame.dtype, self.frame.shape[1:]))
        if self.frame.any_size:
            sizes = Ref(None, contract.IMAGE_SIZES, kinds.ImageSizes)
            self._inputs.append(GraphInput(sizes, "int32", (2,)))
        whole = self.add(Input(self.spec.at("input"), images, sizes, self.frame))
        if not self.spec.uses("preprocess.crop"):
            return whole.result, whole.size
        crop = self.add(Crop(self.spec.at("preprocess.crop"), whole.result, self.geometry.region))
        return crop.result, crop.size

    def _normalized(self, pictures: Ref[kinds.Pictures]) -> Ref[kinds.Pictures]:
        given, model = self.spec.settings.preprocess.normalize, self.spec.settings.model
        step = Normalize(
            self.spec.at("preprocess.normalize"),
            pictures=pictures,
            mean=tuple(given.mean or [0.0] * self.frame.channels),
            std=tuple(given.std or [1.0] * self.frame.channels),
            color=model.color or "rgb",
            gain=model.range or 1,
        )
        return self.add(step).result

    def _padded(self, pictures: Ref[kinds.Pictures]) -> Ref[kinds.Pictures]:
        place, fill = self.spec.at("preprocess.pad"), self.spec.settings.preprocess.pad.fill
        canvas, offset = self.geometry.canvas, self.geometry.offset
        step = Pad(place, pictures, self.resized, canvas, offset, fill, self._is_centred)
        return self.add(step).result

    @property
    def _is_centred(self) -> bool:
        return self.spec.settings.preprocess.pad.place == "center"

    def _read_controls(self, classes: int) -> Ref[kinds.Controls] | None:
        adjustable, nms = self.spec.settings.export.adjustable, self.selection.nms
        if not adjustable:
            return None
        score, thresholds, iou = self.selection.threshold, None, None
        if "threshold" in adjustable:
            each = [score] * classes if isinstance(score, float) else score
            thresholds = self._control(contract.THRESHOLDS, each, "threshold")
        if "iou" in adjustable:
            iou = self._control(contract.IOU, [nms.iou] if nms else None, "nms")
        return self.add(ReadControls(self.spec.at("export.adjustable"), thresholds, iou)).result

    def _control(self, name: str, default: list[float] | None, step: str) -> Ref[kinds.Control]:
        if default is None:
            message = f"this model has no `{step}` to adjust"
            raise self.spec.at("export.adjustable").error(message, "turn it on, or remove this")
        given = Ref(None, name, kinds.Control)
        self._inputs.append(GraphInput(given, "float32", (len(default),), tuple(default)))
        return given

    def threshold(self, pairs: Ref[P]) -> Ref[P]:
        score = self.selection.threshold
        cuts = tuple(score) if isinstance(score, list) else score
        place = self.spec.at("postprocess.threshold")
        return self.add(Threshold(place, pairs, cuts, self._controls)).result

    def only(self, pairs: Ref[kinds.Pairs], labels: list[int] | None) -> Ref[kinds.Pairs]:
        if labels is None:
            return pairs
        return self.add(Only(self.spec.at("postprocess.only"), pairs, tuple(labels))).result

    def detections(
        self,
        pairs: Ref[kinds.Pairs],
        boxes: Ref[kinds.EncodedBoxes],
        *,
        clips: bool,
        smallest_side: float | None = None,
    ) -> Ref[kinds.Detections]:
        """`nms` and `limit`."""
        at, given, limit = self.spec.at, self.selection.nms, self.selection.limit
        if given is None:
            found = self.add(Rank(at("postprocess.nms"), pairs, boxes, limit)).result
            return self.add(Limit(at("postprocess.limit"), found, limit)).result
        iou, candidates = given.iou, given.candidates
        nms = Nms(
            at("postprocess.nms"),
            pairs,
            boxes,
            self.resized,
            iou=iou,
            agnostic=given.agnostic,
            candidates=candidates,
            rounds=given.rounds,
            keep=limit,
            smallest_side=smallest_side,
            clips=clips,
            controls=self._controls,
        )
        found = self.add(nms).result
        if given.merges:
            place = at("postprocess.nms.merge")
            found = self.add(
                Merge(place, found, pairs, boxes, iou, given.agnostic, candidates, self._controls)
            ).result
        return self.add(Limit(at("postprocess.limit"), found, limit)).result

    def detections_among(
        self, rows: ReadColumns, only: list[int] | None, *, every_class: bool
    ) -> Ref[kinds.Detections]:
        """From a whole network's scored rows."""
        pairs = self.add(Select(self.spec.at("head.select"), rows.result, every_class)).result
        pairs = self.threshold(pairs)
        if top := self.selection.top:
            pairs = self.add(Top(self.spec.at("postprocess.top"), pairs, top)).result
        return self.detections(self.only(pairs, only), rows.encoded, clips=False)

    def restored(
        self, detections: Ref[kinds.Detections], keypoints: Ref[kinds.Keypoints] | None = None
    ) -> Ref[kinds.Results]:
        step = Restore(
            self.spec.at("postprocess.restore"),
            detections,
            keypoints,
            self.source,
            self.resized,
            self.geometry,
            nominal(self.spec, self.geometry),
            clips=bool(self.spec.settings.postprocess.restore.clip),
            varying=self.spec.settings.postprocess.restore.scale or "actual",
            is_centred=self._is_centred,
        )
        return self.add(step).result

    def class_scores(
        self, rows: ReadColumns, found: Ref[kinds.Detections], restored: Ref[kinds.Results]
    ) -> None:
        if self.spec.settings.export.class_scores:
            self.add(ClassScores(self.spec.at("export.class_scores"), rows.result, found, restored))

    @property
    def mask_format(self) -> MaskFormat:
        given = self.spec.settings.postprocess.masks
        return MaskFormat(form=given.form, threshold=given.threshold)

    def masks_from_planes(
        self,
        raw: Ref[kinds.Raw],
        found: Ref[kinds.Detections],
        restored: Ref[kinds.Results],
        planes: str,
        coefficients: Columns | None,
    ) -> Ref[kinds.OutputMasks]:
        place, frame = self.spec.at("postprocess.masks"), (self.frame.height, self.frame.width)
        step = PrototypeMasks(
            place,
            raw,
            found,
            restored,
            coefficients,
            planes,
            self.mask_format,
            frame,
            self.geometry,
        )
        return self.add(step).result

    def outputs(
        self, restored: Ref[kinds.Results], masks: Ref[kinds.OutputMasks] | None = None
    ) -> None:
        results = [ref for step in self._steps for ref in step.results]
        carried = tuple(
            Ref(r.step, r.name, kinds.Carried) for r in results if r.kind is kinds.Carried
        )
        flags = tuple(Ref(r.step, r.name, kinds.Flags) for r in results if r.kind is kinds.Flags)
        layout = self.spec.settings.export.outputs
        self.add(Outputs(self.spec.at("export.outputs"), restored, masks, flags, layout, carried))

    def program(self, class_names: Sequence[str]) -> Program:
        inputs, steps = tuple(self._inputs), tuple(self._steps)
        program = Program(inputs, steps, tuple(class_names), _export(self.spec), self.spec.at)
        require_within_limits(program)
        return program


def _export(spec: Spec) -> Export:
    given = spec.settings.export
    return Export(
        target=given.target,
        version=given.version,
        precision=given.precision,
        opset=max(given.opset, BF16_OPSET) if given.precision == "bf16" else given.opset,
        forbid=tuple(given.forbid),
        keep_float=tuple(given.keep_float),
        quantizes_early_layers=given.early_layers == "int8",
        chip=given.chip,
        calibration=_calibration_pictures(spec),
    )


def _calibration_pictures(spec: Spec) -> tuple[Path, ...]:
    folder = resources.calibration(spec)
    if folder is None or spec.settings.export.precision != "int8":
        return ()
    try:
        paths = tuple(find_pictures([folder]))
    except DetcError as error:
        hint = "give a folder of readable pictures"
        raise spec.at("export.calibration").error(str(error), hint) from None
    return paths[:: math.ceil(len(paths) / _MOST_CALIBRATION_PICTURES)]
