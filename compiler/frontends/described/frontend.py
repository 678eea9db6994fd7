"""The frontend itself. It imports torch and ONNX only once it is asked to load a network."""

from collections.abc import Collection

from detc.compiler.frontends.described.rules import RULES, absent_keys
from detc.compiler.frontends.interface import Translation
from detc.compiler.frontends.pytorch.environment import require_torchvision
from detc.compiler.spec.spec import Spec


class Described:
    rules = RULES

    def claims(self, spec: Spec) -> bool:
        return "model.onnx" in spec.spans or "head" in spec.spans

    def absent_keys(self, spec: Spec) -> Collection[str]:
        return absent_keys(spec)

    def translate(self, spec: Spec, live: object | None) -> Translation:
        require_torchvision()
        from detc.compiler.frontends.described.translation import translate

        return translate(spec, live)
