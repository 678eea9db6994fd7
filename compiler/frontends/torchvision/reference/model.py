"""Runs the detector on one picture, and keeps what its stages gave."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn
from torchvision.models.detection.generalized_rcnn import GeneralizedRCNN
from torchvision.ops import MultiScaleRoIAlign

from detc.compiler.frontends.torchvision.reference import dense, rcnn, settings
from detc.compiler.frontends.torchvision.reference.recording import recording
from detc.compiler.program import Size
from detc.compiler.reference import Placement, Rows, Trace
from detc.compiler.spec.spec import Spec
from detc.runtime.pictures import Pixels


class TorchvisionReference:
    name = "torchvision"

    def __init__(
        self, written: Spec, detector: nn.Module, canvas: Size, only: list[int] | None
    ) -> None:
        self.detector = detector
        self._written, self._canvas, self._only = written.settings, canvas, only

    @cached_property
    def model(self) -> Any:
        model = self._configured()
        if self._written.preprocess.pad.height or self._written.input.max_height:
            settings.pad_to(model.transform, self._canvas)
        return model

    @cached_property
    def _model_alone(self) -> Any:
        return self._configured()

    def _configured(self) -> Any:
        model = copy.deepcopy(self.detector)
        settings.apply(self._written, model, self._only)
        return model

    def run(self, pixels: Pixels, *, alone: bool = False) -> Trace:
        model = _with_scales_forgotten(self._model_alone) if alone else self.model
        crop = self._written.preprocess.crop
        top, left = crop.top or 0, crop.left or 0
        source = pixels[top:, left:][: crop.height, : crop.width]
        picture = torch.tensor(np.ascontiguousarray(source)).permute(2, 0, 1)
        picture = picture / 255 if picture.dtype == torch.uint8 else picture
        with torch.no_grad(), recording(model) as seen:
            (result,) = model([picture])
        found = {name: tensor.numpy() for name, tensor in result.items()}
        origin = np.array([left, top], np.float32)
        placement = Placement(pixels.shape[:2], source.shape[:2], origin, seen.resized)
        rows = Rows(found["boxes"] + np.tile(origin, 2), found["scores"], found["labels"])
        features = {name: tensor[0].numpy() for name, tensor in seen.features.items()}
        early = (rows, placement, seen.images.tensors[0].numpy(), features)
        if not isinstance(model, GeneralizedRCNN):
            return Trace(*early, dense.DenseHead(model, seen, self._only))
        return Trace(
            *early,
            head=rcnn.BoxHead(model.roi_heads, seen, seen.proposals, seen.head, self._only),
            proposals=rcnn.Proposals(model, seen, self._only),
            masks=rcnn.masks(model.roi_heads, seen, placement),
            keypoints=rcnn.keypoints(model.roi_heads, seen, found, origin),
        )


def _with_scales_forgotten(model: nn.Module) -> nn.Module:
    """A pooler infers them from its first picture, and each picture is to be the first."""
    for module in model.modules():
        if isinstance(module, MultiScaleRoIAlign):
            module.scales = None
    return model
