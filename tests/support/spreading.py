"""Gives any random network spread-out results. Left alone, its rows are nearly all alike."""

import re

import torch
from torch import nn


@torch.no_grad()
def spread(model, run, last_layers):
    """Rescales each layer as `run` calls it. `last_layers` has a mean and spread by name."""
    hooks, done = [], set()
    for name, layer in model.eval().named_modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear) and "dfl" not in name:
            goal = next((g for key, g in last_layers.items() if re.search(key, name)), None)
            layer.weight.normal_()
            hooks.append(layer.register_forward_hook(_rescale(goal, done)))
        elif isinstance(layer, nn.Embedding):
            layer.weight.normal_()
    run()
    for hook in hooks:
        hook.remove()
    return model


def _rescale(goal, done):
    mean, size = goal or (0, 0.7)

    def hook(layer, inputs, output):
        if layer in done:
            return output
        done.add(layer)
        if layer.bias is not None:
            layer.bias.zero_()
        values = layer.forward(*inputs).movedim(-1 if isinstance(layer, nn.Linear) else 1, 0)
        values = values.flatten(1)
        is_centred = layer.bias is not None and values.shape[1] > 8
        centre = values.mean(1) if is_centred else torch.zeros(len(values))
        scale = size / (values - centre[:, None]).square().mean().sqrt().clamp(1e-3)
        layer.weight *= scale
        if layer.bias is not None:
            layer.bias += mean - centre * scale
        return layer.forward(*inputs)

    return hook
