"""What a detector's object decides about the graph, beyond its weights and the spec's steps."""

import hashlib

import numpy as np
from torch import nn

from detc.compiler.frontends.interface import CODE_TRAIT
from detc.compiler.frontends.pytorch.tracing import has_code_of_its_own
from detc.compiler.frontends.pytorch.weights import layer_traits
from detc.compiler.program import Program
from detc.compiler.program.layers import Anchors, Distances, Offsets, Pooler


def traits(program: Program, model: nn.Module, code: str) -> dict[str, str]:
    numbers: dict[str, list[object]] = {"anchors": [], "box coding": [], "poolers": []}
    for value in (value for step in program.steps for value in vars(step).values()):
        match value:
            case Anchors(boxes):
                numbers["anchors"].append(np.round(boxes, 2).tolist())
            case Offsets(weights, max_log_scale):
                numbers["box coding"].append([*weights, round(max_log_scale, 6)])
            case Distances(relative):
                numbers["box coding"].append(relative)
            case Pooler(features, scales, areas, bins, samples):
                numbers["poolers"].append(
                    [features, scales, list(map(round, areas)), bins, samples]
                )
    digests = {
        name: hashlib.sha256(str(setting).encode()).hexdigest() for name, setting in numbers.items()
    }
    digests |= {CODE_TRAIT: code} if has_code_of_its_own(model) else {}
    return digests | layer_traits(model)
