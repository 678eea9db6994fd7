"""A model's three parts, for a toolchain that takes only the network."""

from detc.compiler.packaging.bundle import Bundle
from detc.runtime.model.stored import METADATA_FILE, StoredModel

_ENTANGLED = (
    "for a CPU, detc reshapes the network and moves some of its layers into after.onnx: another "
    "toolchain is better served by `target = portable`"
)


def bundle(model: StoredModel) -> Bundle:
    about = model.metadata
    described = {METADATA_FILE: f"{about.model_dump_json(indent=2)}\n".encode()}
    return Bundle(model.parts().by_file_name() | described, [_ENTANGLED] * (about.device == "cpu"))
