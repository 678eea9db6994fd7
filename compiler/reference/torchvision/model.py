"""Runs the detector on one picture, and keeps what its stages gave."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models.detection.generalized_rcnn import GeneralizedRCNN
from torchvision.ops import MultiScaleRoIAlign

from detc.compiler.reference import Placement, Rows, Trace
from detc.compiler.reference.rules import rules_of
from detc.compiler.reference.steps.pictures import as_planes, cropped, resized
from detc.compiler.reference.steps.placing import canvas_of, resized_size
from detc.compiler.reference.torchvision import dense, rcnn, settings
from detc.compiler.reference.torchvision.answers import Answer, departure
from detc.compiler.reference.torchvision.held import CannotCall, Held, OwnAndStock
from detc.compiler.reference.torchvision.recording import recording
from detc.compiler.reference.torchvision.selection import Selection
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import first_line
from detc.runtime.pictures.loading import Pixels
from detc.runtime.results.boxes import Upright


class TorchvisionReference:
    """The stages are read from the twin. Where the user's own object differs, the trace says so."""

    name = "torchvision"

    def __init__(
        self, written: Spec, spec: Spec, twins: OwnAndStock, class_names: Sequence[str]
    ) -> None:
        """`spec` has its defaults."""
        self.detector, self.rules = twins.stock, rules_of(spec, class_names)
        self._written, self._twins = written.settings, twins
        self._canvas, self._resize = canvas_of(spec), spec.settings.preprocess.resize
        self._selection = Selection.of(written, class_names)
        self._pairs: dict[bool, tuple[Any, Held | None]] = {}

    def configured(self, held: Held, *, alone: bool = False) -> Held:
        """A copy, with what the spec changes set on it."""
        held, written = held.copy(), self._written
        settings.apply(written, held.detector, self._selection)
        if not alone and (written.preprocess.pad.height or written.input.max_height):
            settings.pad_to(held.detector.transform, self._canvas)
        return held

    def _pair(self, *, alone: bool) -> tuple[Any, Held | None]:
        """The twin, and the user's own object if that is another."""
        if alone not in self._pairs:
            own = self.configured(self._twins.own, alone=alone) if self._twins.changes else None
            self._pairs[alone] = self.configured(Held(self.detector), alone=alone).detector, own
        model, own = self._pairs[alone]
        if alone:
            _forget_scales(model, *([own.detector] if own else []))
        return model, own

    def run(
        self, pixels: Pixels, *, alone: bool = False, zoom: tuple[float, float] = (1, 1)
    ) -> Trace:
        model, own = self._pair(alone=alone)
        source, origin = cropped(pixels, self._written.preprocess.crop, zoom)
        picture = as_planes(self._resized_ahead(source))
        with torch.no_grad(), self._twins.unpatched(), recording(model, paste=bool(own)) as seen:
            (result,) = model([picture])
        departed = departure_of(own, picture, result) if own else None
        found = {name: tensor.numpy() for name, tensor in result.items()}
        placement = Placement(pixels.shape[:2], source.shape[:2], origin, seen.resized)
        to_source = np.divide(source.shape[1::-1], picture.shape[:0:-1]).astype(np.float32)
        if "keypoints" in found:
            found["keypoints"][..., :2] *= to_source
        rows = Rows(
            Upright(found["boxes"]).scaled(to_source).shifted(origin),
            found["scores"],
            found["labels"],
        )
        features = {name: tensor[0].numpy() for name, tensor in seen.features.items()}
        early = (rows, placement, seen.images.tensors[0].numpy(), features)
        if not isinstance(model, GeneralizedRCNN):
            return Trace(*early, dense.DenseHead(model, seen, self._selection), departure=departed)
        return Trace(
            *early,
            head=rcnn.BoxHead(model.roi_heads, seen, seen.proposals, seen.head, self._selection),
            proposals=rcnn.Proposals(model, seen, self._selection),
            masks=rcnn.masks(model.roi_heads, seen, placement),
            keypoints=rcnn.keypoints(model.roi_heads, seen, found, origin),
            departure=departed,
        )

    def _resized_ahead(self, source: Pixels) -> Pixels:
        resize = self._written.preprocess.resize
        if self._resize.off or settings.is_torchvisions(resize):
            return source
        return resized(source, resized_size(self._resize, source.shape[:2]), resize.filter)


def departure_of(own: Held, picture: Tensor, stock: Answer) -> str | None:
    try:
        return departure(own(picture), stock)
    except CannotCall as error:
        cause = error.__cause__ or error
        return f"on a picture it raises {type(cause).__name__}: {first_line(cause)}"


def _forget_scales(*models: nn.Module) -> None:
    """A pooler infers them from its first picture, and each picture is to be the first."""
    for module in (module for model in models for module in model.modules()):
        if isinstance(module, MultiScaleRoIAlign):
            module.scales = None
