"""Gives a random model spread-out scores, as a trained one has. Left alone they nearly all tie."""

import re

import torch
from torch import nn
from torchvision.models.detection import FCOS
from torchvision.ops import FrozenBatchNorm2d

from support.pictures import picture

# The mean and spread that each last layer is given.
_LAST_LAYERS = {
    r"rpn\.head\.cls_logits": (-1, 1.5),
    r"rpn\.head\.bbox_pred": (0, 0.25),
    r".*\.cls_score": (0, 2),
    r".*box_predictor\.bbox_pred": (0, 1),
    r".*(mask_fcn_logits|kps_score_lowres)": (0, 2),
    r".*classification_head\.cls_logits": (-5, 1.5),
    r".*\.bbox_ctrness": (0, 1),
    r".*\.bbox_reg": (0, 0.25),
    r".*classification_head\.module_list\.\d(\.1)?": (0, 1.5),
    r".*regression_head\.module_list\.\d(\.1)?": (0, 1),
}


def calibrated(build, channels=3, seed=0):
    """Calls `build`, then rescales each layer in turn as one picture goes through."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        model, done, hooks = build().eval(), set(), []
        for name, layer in model.named_modules():
            if isinstance(layer, nn.BatchNorm2d | FrozenBatchNorm2d):
                _vary(layer, gain=0.3 if name.endswith("bn3") else 1)
            elif isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
                hooks.append(layer.register_forward_hook(_rescale(_goal(model, name), done)))
        model([torch.from_numpy(picture(99, channels=channels)).permute(2, 0, 1) / 255])
    for hook in hooks:
        hook.remove()
    return model


def _goal(model, name):
    if isinstance(model, FCOS) and name.endswith("bbox_reg"):
        return 1.5, 0.5  # distances, not offsets
    return next((goal for key, goal in _LAST_LAYERS.items() if re.fullmatch(key, name)), None)


def _vary(norm, gain):
    norm.running_mean.normal_(0, 0.1)
    norm.running_var.uniform_(0.6, 1.4)
    norm.weight.uniform_(0.7 * gain, 1.3 * gain)
    norm.bias.normal_(0, 0.1)


def _rescale(goal, done):
    def hook(layer, inputs, output):
        if layer in done or not output.numel():
            return output
        done.add(layer)
        if layer.bias is not None:
            layer.bias.zero_()
        output = layer.forward(*inputs)
        values = output.movedim(1, 0).flatten(1)
        centre = values.mean(1) if goal and values.shape[1] > 8 else torch.zeros(len(values))
        mean, spread = goal or (0, 1)
        scale = spread / (values - centre[:, None]).square().mean().sqrt().clamp(1e-12)
        layer.weight *= scale
        if layer.bias is not None:
            layer.bias += mean - centre * scale if goal else 0.1 * torch.randn_like(layer.bias)
        return layer.forward(*inputs)

    return hook
