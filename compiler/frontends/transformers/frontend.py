"""The frontend itself. It imports the library only once it is asked to load a model."""

import re
from collections.abc import Collection
from pathlib import Path

from detc.compiler.frontends.interface import Draft, DraftRequest, Translation
from detc.compiler.frontends.pytorch.environment import require_torchvision
from detc.compiler.spec import resources
from detc.compiler.spec.rules import Constraint, Problems, unfit_keys
from detc.compiler.spec.spec import Spec

_HUB_NAME = re.compile(r"[\w-][\w.-]*/[\w.-]+(@[^@]+)?")
_FILE_NAME = re.compile(r".*\.(pth?|ckpt|bin|tar|pkl|safetensors|onnx)", re.IGNORECASE)
_CONFIGS = ("config.json", "adapter_config.json")
_NETWORKS = ("*.onnx", "onnx/*.onnx")
_WEIGHTS = ("*.safetensors", "*.bin")
_NOT_ITS_OWN = (
    *("model.trust_pickle", "model.detector", "model.color"),
    *("model.range", "model.norm_eps", "model.roi_samples", "model.anchors", "head", "proposals"),
    *("model.inputs", "model.picture", "postprocess.nms.merge"),
    *("preprocess.pad.place", "preprocess.pad.fill", "postprocess.keypoints"),
)


def _keys(spec: Spec) -> Problems:
    yield from unfit_keys(spec, _NOT_ITS_OWN, "a transformers model")
    if isinstance(resources.weights(spec), resources.NamedWeights | resources.RandomWeights):
        yield spec.at("model.weights").problem("this is only for torchvision", "give a checkpoint")
    if "model.weights" not in spec.spans:
        yield from unfit_keys(spec, ["model.weights_key"], "a model without `weights`")
    if spec.uses("postprocess.nms") and "postprocess.nms.iou" not in spec.spans:
        hint = "this model has none of its own: write `nms(iou = 0.5)`"
        yield spec.at("postprocess.nms").problem("`nms` needs its `iou`", hint)


def _holds(folder: Path, patterns: tuple[str, ...]) -> bool:
    return any(file for pattern in patterns for file in folder.glob(pattern))


class Transformers:
    rules = (Constraint(_keys, needs_every_name=True),)

    def claims(self, spec: Spec) -> bool:
        return "model.transformers" in spec.spans

    def absent_keys(self, spec: Spec) -> Collection[str]:
        return (*_NOT_ITS_OWN, "model.arguments")

    def translate(self, spec: Spec, live: object | None) -> Translation:
        require_torchvision()
        from detc.compiler.frontends.transformers.translation import translate

        return translate(spec, live)

    def recognises(self, source: str) -> bool:
        if (folder := Path(source)).exists():
            is_exported = _holds(folder, _NETWORKS) and not _holds(folder, _WEIGHTS)
            return not is_exported and any((folder / file).exists() for file in _CONFIGS)
        return bool(_HUB_NAME.fullmatch(source)) and not _FILE_NAME.fullmatch(source)

    def draft(self, request: DraftRequest) -> Draft:
        require_torchvision()
        from detc.compiler.frontends.transformers.drafting import draft_spec

        return draft_spec(request)
