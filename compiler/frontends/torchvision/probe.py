"""Runs the learned layers on tensors that have shapes but no data."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensorMode, fake_tensor
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torchvision.models.detection.image_list import ImageList

from detc.compiler.common.copying import private_copy
from detc.compiler.frontends.pytorch.tracing import Recorder
from detc.compiler.frontends.torchvision.families.family import Family, Shapes
from detc.compiler.program import Size
from detc.compiler.program.layers import Anchors
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import first_line

_NEEDS_DATA = (
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
    GuardOnDataDependentSymNode,
)


def probe(spec: Spec, model: nn.Module, family: Family, canvas: Size) -> tuple[Shapes, str]:
    """Also gives a digest of what the layers compute."""
    channels = spec.settings.input.channels
    # A layer may cache what it computes, and must not be left holding a fake tensor.
    scratch: Any = private_copy(model)
    try:
        with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
            picture = torch.empty(1, channels, *canvas)
            with Recorder(scratch, picture, has_values=False) as recorder:
                features = named_features(scratch.backbone(picture))
                head = family.measure(spec, scratch, features)
    except Exception as error:
        raise _refusal(spec, model, canvas, error) from error
    shapes = {name: tuple(feature.shape[1:]) for name, feature in features.items()}
    anchors = _anchors(spec, model.get_submodule(family.anchor_generator), shapes, canvas)
    if len(anchors) != (expected := sum(head.anchors_per_level)):
        cells = sum(height * width for _, height, width in shapes.values())
        message = f"the head predicts for {expected / cells:g} anchors a cell"
        hint = f"there are {len(anchors) / cells:g}: give the `anchors(...)` used in training"
        raise spec.at("model.anchors").error(message, hint)
    return Shapes(
        shapes, Anchors(anchors.float().numpy(), head.anchors_per_level), head
    ), recorder.digest(features)


def named_features(features: Tensor | dict[str, Tensor]) -> dict[str, Tensor]:
    return OrderedDict({"0": features}) if isinstance(features, Tensor) else features


def _anchors(
    spec: Spec, generator: nn.Module, shapes: dict[str, tuple[int, ...]], canvas: Size
) -> Tensor:
    if len(getattr(generator, "sizes", shapes)) != len(shapes):
        message = f"the backbone has {len(shapes)} levels, and the anchors do not"
        raise spec.at("model.anchors").error(message, "give one list of sizes for each level")
    blank = torch.zeros(())
    images = ImageList(blank.expand(1, spec.settings.input.channels, *canvas), [canvas])
    with torch.no_grad():
        anchors: Tensor = generator(images, [blank.expand(1, *s) for s in shapes.values()])[0]
    return anchors


def _refusal(spec: Spec, model: nn.Module, canvas: Size, error: Exception) -> Exception:
    stem = next((layer for layer in model.modules() if isinstance(layer, nn.Conv2d)), None)
    if stem is not None and stem.in_channels != spec.settings.input.channels:
        message = f"the model takes {stem.in_channels} channels"
        return spec.at("input.channels").error(message, f"set `channels = {stem.in_channels}`")
    if isinstance(error, _NEEDS_DATA):
        message = "a shape or a branch in the model's layers depends on the pixels"
        return spec.at("model").error(message, "a static graph cannot hold that")
    message = f"the model does not run at a fixed {canvas[0]}x{canvas[1]}: {first_line(error)}"
    return spec.at("preprocess.resize").error(message, "check the size that its backbone needs")
