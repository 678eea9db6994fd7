"""torchvision's builders, fitted to the shapes that fine-tuning changes. Nothing is downloaded."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import nn
from torchvision import models
from torchvision.models.detection import RetinaNet, ssdlite
from torchvision.ops import Conv2dNormActivation

from detc.compiler.frontends.pytorch.checkpoint import Tensors
from detc.compiler.frontends.torchvision.loading import identify

# Layers that people replace or widen, and whose size no other setting depends on.
_ADAPTABLE = (
    *identify.STEMS,
    "rpn.head.cls_logits",
    "rpn.head.bbox_pred",
    "head.classification_head.cls_logits",
    "head.regression_head.bbox_reg",
    "roi_heads.mask_predictor.conv5_mask",
    "roi_heads.mask_predictor.mask_fcn_logits",
    "roi_heads.keypoint_predictor.kps_score_lowres",
)
_GROUPS = 32


def untrained(architecture: str, classes: int | None) -> nn.Module:
    model: nn.Module = models.get_model(
        architecture, weights=None, weights_backbone=None, num_classes=classes
    )
    return model


def shaped_like(architecture: str, state: Tensors) -> nn.Module:
    classes = identify.class_count(state)
    model = untrained(architecture, classes)
    tail = state.get("backbone.extra.0.0.0.weight")
    is_ssdlite = architecture == "ssdlite320_mobilenet_v3_large"
    if is_ssdlite and classes and tail is not None and tail.shape[1] == 960:
        _widen_ssdlite(model, classes)
    if isinstance(model, RetinaNet):
        _norms_like(model, state)
    layers = dict(model.named_modules())
    for name in _ADAPTABLE:
        weight = state.get(f"{name}.weight")
        if weight is not None and weight.dim() == 4 and name in layers:
            resize_layer(layers[name], weight.shape[:2])
    return model


def with_channels(model: nn.Module, channels: int) -> None:
    for name, layer in model.named_modules():
        if name in identify.STEMS and isinstance(layer, nn.Conv2d):
            resize_layer(layer, (layer.out_channels, channels))


def with_anchors_per_cell(model: nn.Module, old: int, new: int) -> None:
    for name, layer in model.named_modules():
        if name in _ADAPTABLE and name.startswith(("rpn.", "head.")):
            resize_layer(layer, (layer.out_channels // old * new, layer.in_channels))


def resize_layer(layer: nn.Module, leading: Sequence[int]) -> None:
    """Gives a convolution's weight new first two axes, and fresh values."""
    if not isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) or layer.weight.shape[:2] == leading:
        return
    layer.in_channels, layer.out_channels = leading if layer.transposed else reversed(leading)
    layer.weight = nn.Parameter(torch.empty(*leading, *layer.kernel_size))
    if layer.bias is not None:
        layer.bias = nn.Parameter(torch.empty(layer.out_channels))
    layer.reset_parameters()


def _norms_like(model: Any, state: Tensors) -> None:
    """Tutorials replace one of RetinaNet's two towers, with or without GroupNorm."""
    for name in ("head.classification_head.conv", "head.regression_head.conv"):
        is_normed = f"{name}.0.1.weight" in state
        is_batch_norm = f"{name}.0.1.running_mean" in state
        norm = nn.BatchNorm2d if is_batch_norm else partial(nn.GroupNorm, _GROUPS)
        tower = model.get_submodule(name)
        for index, block in enumerate(tower):
            width = block[0].out_channels
            tower[index] = Conv2dNormActivation(
                width, width, norm_layer=norm if is_normed else None
            )


def _widen_ssdlite(model: Any, classes: int) -> None:
    """The builder gives MobileNet's full-width tail only along with a download of its weights."""
    norm = partial(nn.BatchNorm2d, eps=model.get_submodule("backbone.features.0.0.1").eps)
    features = models.mobilenet_v3_large(norm_layer=norm).features
    last_stride = max(i for i, block in enumerate(features) if getattr(block, "_is_cn", False))
    model.backbone = ssdlite.SSDLiteFeatureExtractorMobileNet(features, last_stride, norm).eval()
    with torch.no_grad():
        widths = [x.shape[1] for x in model.backbone(torch.zeros(1, 3, 64, 64)).values()]
    anchors = model.anchor_generator.num_anchors_per_location()
    model.head = ssdlite.SSDLiteHead(widths, anchors, classes, norm)
