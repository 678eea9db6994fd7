"""Finds a transformers model's weights in a training checkpoint, such as Lightning's."""

import re
from typing import Any

from detc.compiler.frontends.pytorch.checkpoint import Tensors
from detc.compiler.frontends.pytorch.weights import AVERAGED, bare
from detc.compiler.spec.spec import Spec

# What lies before the name that each of these models gives its body.
_BODY = re.compile(r"(.*?)(?<![^.])(model\.backbone|vit\.embeddings)\.")
_SOFTMAX_TYPES = ("detr", "table-transformer", "yolos")
_CLASSIFIER = re.compile(
    r"(model\.decoder\.)?(class_labels_classifier(\.layers\.2)?|class_embed(\.0)?)\.weight"
)


def state_in(spec: Spec, tensors: Tensors) -> Tensors:
    tensors, key = (
        {bare(name): tensor for name, tensor in tensors.items()},
        spec.settings.model.weights_key,
    )
    found = list(dict.fromkeys(match[1] for match in map(_BODY.match, tensors) if match))
    if key is not None:
        chosen = [prefix for prefix in found if prefix.startswith(bare(f"{key}."))]
    else:
        chosen = [prefix for prefix in found if not AVERAGED.search(prefix)] or found
    if not found:
        raise spec.at("model.weights").error("the file holds no detector of transformers'")
    if len(chosen) != 1:
        keys = " or ".join(f'"{prefix.rstrip(".")}"' for prefix in found)
        message = f"the file holds {'several detectors' if chosen else f'none under `{key}`'}"
        raise spec.at("model.weights").error(message, f"set `weights_key` to {keys}")
    (prefix,) = chosen
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }


def fit_the_classes(config: Any, state: Tensors) -> None:
    """Fine-tuning starts from a config with other classes. Their names are then unknown."""
    rows = next(
        (len(tensor) for name, tensor in state.items() if _CLASSIFIER.fullmatch(name)), None
    )
    classes = rows and rows - (config.model_type in _SOFTMAX_TYPES)
    if classes and classes != config.num_labels:
        config.id2label = {label: str(label) for label in range(classes)}
