"""Questions about any module's weights."""

import hashlib
import re

import torch
from torch import nn

from detc.compiler.spec.spec import Spec

# DataParallel and torch.compile add these to the names, at any depth.
_WRAPPERS = re.compile(r"(?<![^.])((module|_orig_mod)\.)+")


def bare(name: str) -> str:
    return _WRAPPERS.sub("", name)


def weights_hash(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in model.state_dict().items():
        if isinstance(tensor, torch.Tensor) and tensor.is_floating_point():
            digest.update(f"{bare(name)}{list(tensor.shape)}".encode())
            digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()


def layer_traits(model: nn.Module) -> dict[str, str]:
    """What a state dict does not hold."""
    norms = (layer for layer in model.modules() if hasattr(layer, "running_var"))
    # Each eps below this one is lost in a float32 sum.
    epsilons = {max(layer.eps, 1e-30) for layer in norms if isinstance(layer.eps, int | float)}
    return {"norm_eps": ", ".join(f"{eps:g}" for eps in sorted(epsilons))}


def require_numbers(spec: Spec, model: nn.Module) -> None:
    for name, tensor in model.state_dict().items():
        if isinstance(tensor, torch.Tensor) and tensor.isnan().any():
            hint = "training diverged: use an earlier checkpoint"
            raise spec.at("model.weights").error(f"`{name}` holds NaN", hint)


def require_float_layers(spec: Spec, model: nn.Module) -> None:
    for name, layer in model.named_modules():
        if hasattr(layer, "fake_quant_enabled"):
            message = f"`{name}` is a fake quantiser, from quantisation-aware training (QAT)"
            hint = "build the model without `prepare_qat`, and let `precision = int8` calibrate it"
            raise spec.at("model").error(message, hint)
