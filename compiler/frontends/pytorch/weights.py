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


def require_numbers(spec: Spec, model: nn.Module) -> None:
    for name, tensor in model.state_dict().items():
        if isinstance(tensor, torch.Tensor) and tensor.isnan().any():
            hint = "training diverged: use an earlier checkpoint"
            raise spec.at("model.weights").error(f"`{name}` holds NaN", hint)
