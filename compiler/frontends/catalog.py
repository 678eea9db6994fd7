"""Every frontend, in the order in which they are asked."""

from detc.compiler.frontends.described.frontend import Described
from detc.compiler.frontends.interface import Drafter, Frontend, Translation
from detc.compiler.frontends.stages.rules import Stage, stages_of
from detc.compiler.frontends.torchvision.frontend import Torchvision
from detc.compiler.frontends.transformers.frontend import Transformers
from detc.compiler.spec.spec import Spec

FRONTENDS: tuple[Frontend, ...] = (Stage(), Transformers(), Described(), Torchvision())


def frontend_for(spec: Spec) -> Frontend:
    return next(frontend for frontend in FRONTENDS if frontend.claims(spec))


def translate(spec: Spec, live: object | None) -> Translation:
    """The detector, with its stages."""
    detector = frontend_for(spec).translate(spec, live)
    if not (stages := stages_of(spec)):
        return detector
    from detc.compiler.frontends.stages.translation import with_stages  # it imports torch

    return with_stages(detector, stages)


def drafter_for(source: str, of_onnx_files: Drafter) -> Drafter:
    """torchvision's takes whatever is left."""
    drafters: tuple[Drafter, ...] = (Transformers(), of_onnx_files, Torchvision())
    return next(drafter for drafter in drafters if drafter.recognises(source))
