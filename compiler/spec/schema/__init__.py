"""The vocabulary of the language. `None` means that the model's own value stands."""

from typing import Annotated

from detc.compiler.spec.schema.export import Export, TargetName, Verify
from detc.compiler.spec.schema.family import Family
from detc.compiler.spec.schema.head import Head
from detc.compiler.spec.schema.model import Architecture, Model
from detc.compiler.spec.schema.postprocess import Postprocess, Proposals
from detc.compiler.spec.schema.preprocess import Crop, Input, Preprocess, Resize
from detc.compiler.spec.schema.sections import BY_CONTRACT, FOR_INIT, Removable, Section, Step, part
from detc.compiler.spec.schema.stage import Read, Region

__all__ = [
    "Architecture",
    "Crop",
    "Family",
    "Head",
    "Input",
    "Postprocess",
    "Preprocess",
    "Removable",
    "Resize",
    "Section",
    "Settings",
    "Step",
    "TargetName",
    "Verify",
]


class Settings(Section):
    model: Model = part(Model, "Which model to compile.")
    input: Annotated[Input, BY_CONTRACT] = part(Input, "The frames that the compiled model is fed.")
    preprocess: Preprocess = part(
        Preprocess,
        "From a frame to the canvas, which is the picture that the network sees. With an 8-bit "
        "`filter` or a `fill`, the order is `resize`, `pad`, `normalize`.",
    )
    head: Head = part(
        Head,
        "What [a described network's](describing.md) outputs mean. "
        "Steps that name the same output take its columns in the order written.",
    )
    proposals: Proposals = part(Proposals, "How an R-CNN chooses the boxes for its second stage.")
    postprocess: Postprocess = part(Postprocess, "From the network's scores to the detections.")
    region: Region = part(
        Region, "For [a stage](stages.md): which detections it runs on, and what it cuts out."
    )
    read: Read = part(Read, "For a stage: what its network's outputs mean.")
    export: Export = part(Export, "Where the compiled model must run, and in what form.")
    verify: Verify = part(
        Verify, "What `detc verify` runs on, and [what it allows](verification.md#tolerances)."
    )
    family: Annotated[Family, FOR_INIT] = part(
        Family,
        "What [`detc init` recognises](init.md#your-own-families) a family by. It changes "
        "nothing in a compiled model.",
    )
