"""Writes a first spec for a checkpoint: all that it tells, and marks on what it cannot."""

import re
import shlex
from pathlib import Path
from typing import Any

from detc.compiler.common.quiet import quiet
from detc.compiler.frontends.interface import MARK, Draft, DraftRequest
from detc.compiler.frontends.pytorch.checkpoint import (
    Tensors,
    UntrustedPickle,
    read_checkpoint,
)
from detc.compiler.frontends.pytorch.sources import fetch
from detc.compiler.frontends.pytorch.yolo_checkpoint import YoloCheckpoint
from detc.compiler.frontends.shared.defaults import fill
from detc.compiler.frontends.shared.drafts import BOUNDS, NOTES, cached_commit, relative, translated
from detc.compiler.frontends.shared.user_code import importable
from detc.compiler.frontends.torchvision.loading import builders, identify
from detc.compiler.frontends.torchvision.loading.state import Ambiguous, find_state
from detc.compiler.frontends.torchvision.translation import translate
from detc.compiler.spec import resources
from detc.compiler.spec.manual import comment
from detc.runtime.errors import DetcError

_OF_A_DETR = re.compile(r"(?<![^.])(bbox_predictor\.layers|bbox_embed)\.")
_HEADER = f"""\
# Made by `detc init`. A checkpoint does not record what is marked {MARK} compare those lines with
# the code that trained it.
"""
_NOTES = NOTES | {
    "input.height": f"{MARK} the size of your pictures. For mixed sizes: max_height and max_width.",
    **{
        key: comment(key)
        for key in ("model.classes", "input.max_height", "proposals.top", "postprocess.nms")
    },
}
# A whole pickled model holds these itself.
_UNRECORDED = {
    "model.anchors": f"{MARK} the builder's own. Use the anchors of training.",
    "preprocess.normalize": f"{MARK} the builder's image_mean and image_std.",
    "preprocess.resize": f"{MARK} the builder's own. Use the sizes of training.",
    "postprocess.threshold": f"{MARK} the builder's own. Use your code's score_thresh.",
    "postprocess.nms": f"{MARK} the builder's own `iou`. Use your code's nms_thresh.\n{BOUNDS}",
    "postprocess.limit": f"{MARK} the builder's own. Use your code's detections_per_img.",
}
_EPS = f"""\
{MARK} BatchNorm is frozen, and its eps is not saved. Enable one of these lines.
norm_eps = 0     # if training began from torchvision's COCO_V1 weights
norm_eps = 1e-5  # if it began from an ImageNet backbone"""
_MOBILENET = f"""\
{MARK} fasterrcnn_mobilenet_v3_large_320_fpn has the same weights. If you trained that, set
resize(min = 320, max = 640), and top(150) and limit(150) in `proposals`."""


def draft_spec(request: DraftRequest) -> Draft:
    checkpoint, output = request.source, request.output
    key, trust_pickle = request.weights_key, request.trust_pickle
    source = resources.hub_file(checkpoint) or Path(checkpoint)
    values: dict[str, Any] = {
        "model.weights": relative(source, output) if isinstance(source, Path) else checkpoint,
        "model.weights_key": key,
        "model.trust_pickle": trust_pickle or None,
    }
    if request.largest:
        values["input.max_height"], values["input.max_width"] = request.largest
    notes = dict(_NOTES)
    if (state := _state(source, request)) is not None:
        notes |= _UNRECORDED
        _from_weights(state, values, notes)
    if isinstance(source, resources.HubFile):
        values["model.weights"] = _pinned(checkpoint, source)
    translation = translated(request, values, translate)
    spec = fill(translation.spec, {"model.classes": len(translation.program.class_names)})
    return Draft(_HEADER, spec, notes)


def _pinned(address: str, file: resources.HubFile) -> str:
    if not (commit := cached_commit(file.repository, file.name, file.revision, file.kind)):
        return address
    return f"{address[: address.index(file.repository)]}{file.repository}@{commit}/{file.name}"


def _frame(request: DraftRequest) -> tuple[int, int] | None:
    return request.size if request.size_is_known and not request.largest else None


def _state(source: Path | resources.HubFile, request: DraftRequest) -> Tensors | None:
    """None for a whole model."""
    try:
        with quiet(), importable(request.output.parent):
            checkpoint = read_checkpoint(fetch(source), trust_pickle=request.trust_pickle)
        if any(_OF_A_DETR.search(name) for name in checkpoint.tensors):
            raise DetcError(
                f"{request.source} holds a DETR. If it is one of transformers', name the model "
                "that training began from: "
                f"`detc init BASE --weights {shlex.quote(request.source)}`"
            )
        return None if checkpoint.module else find_state(checkpoint.tensors, request.weights_key)[0]
    except YoloCheckpoint as error:
        raise DetcError(error.advice(_frame(request))) from None
    except UntrustedPickle as error:
        raise DetcError(f"{error}: pass `--trust-pickle` if you trust it") from None
    except Ambiguous as error:
        choices = " or ".join(f'"{found}"' for found in error.keys)
        raise DetcError(f"{error}: pass `--weights-key` with {choices}") from None


def _from_weights(state: Tensors, values: dict[str, Any], notes: dict[str, str]) -> None:
    architecture = identify.architecture(state)
    if architecture is None:
        raise DetcError(
            "these weights fit none of torchvision's builders. Put the code that built the model "
            'in a function, and name it in a spec: model { factory = "model.py:build" }'
        )
    values["model.architecture"] = architecture
    if architecture == "fasterrcnn_mobilenet_v3_large_fpn":
        notes["model.architecture"] = _MOBILENET
    if architecture in identify.ZERO_EPS and identify.has_frozen_norms(state):
        notes["model.weights"] = _EPS
    if (channels := identify.channels(state)) != 3:
        values["input.channels"] = channels
        values["preprocess.normalize.mean"] = [0.5] * channels
        values["preprocess.normalize.std"] = [0.25] * channels
        notes["preprocess.normalize"] = f"{MARK} a guess. Use the mean and std of training."
    if per_cell := identify.anchors_per_cell(state):
        _anchors(architecture, per_cell, values, notes)


def _anchors(architecture: str, count: int, values: dict[str, Any], notes: dict[str, str]) -> None:
    with quiet():
        model: Any = builders.untrained(architecture, 2)
    generator = getattr(model, "rpn", model).anchor_generator
    sizes, ratios = [list(level) for level in generator.sizes], list(generator.aspect_ratios[0])
    if generator.num_anchors_per_location()[0] != count:
        ratios = ratios if count % len(ratios) == 0 else [1.0]
        scales = count // len(ratios)
        sizes = [[round(level[0] * 2 ** (i / scales)) for i in range(scales)] for level in sizes]
        notes["model.anchors"] = f"{MARK} a guess. Training used its own {count} anchors a cell."
    values |= {"model.anchors.sizes": sizes, "model.anchors.ratios": ratios}
