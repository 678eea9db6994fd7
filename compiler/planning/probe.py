"""Runs the learned layers on tensors that have shapes but no data."""

import copy
from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensorMode
from torchvision.models.detection.image_list import ImageList

from detc.compiler.families.family import Family
from detc.compiler.planning.plan import Shapes, Size
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import first_line


def probe(spec: Spec, model: nn.Module, family: Family, canvas: Size) -> Shapes:
    channels = spec["input.channels"]
    # A layer may cache what it computes, and must not be left holding a fake tensor.
    scratch: Any = copy.deepcopy(model)
    try:
        with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
            features = named_features(scratch.backbone(torch.empty(1, channels, *canvas)))
            per_level, classes = family.measure(scratch, features)
    except Exception as error:
        raise _refusal(spec, model, canvas, error) from error
    shapes = {name: tuple(feature.shape[1:]) for name, feature in features.items()}
    anchors = _anchors(spec, model.get_submodule(family.anchor_generator), shapes, canvas)
    if len(anchors) != sum(per_level):
        cells = sum(height * width for _, height, width in shapes.values())
        message = f"the head predicts for {sum(per_level) / cells:g} anchors a cell"
        hint = f"there are {len(anchors) / cells:g}: give the `anchors(...)` used in training"
        raise spec.error("model.anchors", message, hint)
    return Shapes(shapes, anchors.float().numpy(), per_level, classes)


def named_features(features: Tensor | dict[str, Tensor]) -> dict[str, Tensor]:
    return OrderedDict({"0": features}) if isinstance(features, Tensor) else features


def _anchors(
    spec: Spec, generator: nn.Module, shapes: dict[str, tuple[int, ...]], canvas: Size
) -> Tensor:
    if len(getattr(generator, "sizes", shapes)) != len(shapes):
        message = f"the backbone has {len(shapes)} levels, and the anchors do not"
        raise spec.error("model.anchors", message, "give one list of sizes for each level")
    blank = torch.zeros(())
    images = ImageList(blank.expand(1, spec["input.channels"], *canvas), [canvas])
    with torch.no_grad():
        anchors: Tensor = generator(images, [blank.expand(1, *s) for s in shapes.values()])[0]
    return anchors


def _refusal(spec: Spec, model: nn.Module, canvas: Size, error: Exception) -> Exception:
    stem = next((layer for layer in model.modules() if isinstance(layer, nn.Conv2d)), None)
    if stem is not None and stem.in_channels != spec["input.channels"]:
        message = f"the model takes {stem.in_channels} channels"
        return spec.error("input.channels", message, f"set `channels = {stem.in_channels}`")
    if "DataDependent" in type(error).__name__ or "DynamicOutputShape" in type(error).__name__:
        message = "a shape or a branch in the model's layers depends on the pixels"
        return spec.error("model", message, "a static graph cannot hold that")
    message = f"the model does not run at a fixed {canvas[0]}x{canvas[1]}: {first_line(error)}"
    return spec.error("preprocess.resize", message, "check the size that its backbone needs")
