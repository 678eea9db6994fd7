"""A Mask R-CNN small enough to ship in the package, and an example of a `factory`."""

from collections import OrderedDict

from torch import nn
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import Conv2dNormActivation, MultiScaleRoIAlign

CLASSES = 4
WIDTH = 32
LEVELS = ["0", "1", "2"]


def build() -> nn.Module:
    """The untrained model. The spec's `weights` fill it."""
    body = nn.Sequential(
        OrderedDict(
            stem=Conv2dNormActivation(3, 16, stride=2),
            stride4=_stage(16, 24),
            stride8=_stage(24, 48),
            stride16=_stage(48, 80),
        )
    )
    taps = dict(zip(["stride4", "stride8", "stride16"], LEVELS, strict=True))
    model: nn.Module = MaskRCNN(
        BackboneWithFPN(body, taps, [24, 48, 80], WIDTH),
        min_size=240,
        max_size=320,
        rpn_anchor_generator=AnchorGenerator(((20,), (36,), (64,), (112,)), ((0.5, 1.0, 2.0),) * 4),
        rpn_pre_nms_top_n_train=300,
        rpn_post_nms_top_n_train=200,
        rpn_pre_nms_top_n_test=300,
        rpn_post_nms_top_n_test=200,
        box_roi_pool=MultiScaleRoIAlign(LEVELS, 7, 2, canonical_scale=72),
        box_head=TwoMLPHead(WIDTH * 7 * 7, 160),
        box_predictor=FastRCNNPredictor(160, CLASSES),
        box_batch_size_per_image=96,
        box_detections_per_img=40,
        mask_roi_pool=MultiScaleRoIAlign(LEVELS, 14, 2, canonical_scale=144),
        mask_head=MaskRCNNHeads(WIDTH, [WIDTH] * 3, 1),
        mask_predictor=MaskRCNNPredictor(WIDTH, WIDTH, CLASSES),
    )
    return model


def _stage(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        Conv2dNormActivation(inputs, outputs, stride=2), Conv2dNormActivation(outputs, outputs)
    )
