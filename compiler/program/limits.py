"""Sizes that no ONNX file can hold, found from the program alone and so before the long work."""

import math

from detc.compiler.common.maxima import MAX_ELEMENTS, MAX_FILE_BYTES
from detc.compiler.program.described import Predict
from detc.compiler.program.layers import Backbone
from detc.compiler.program.postprocess import Limit
from detc.compiler.program.program import Program


def require_within_limits(program: Program) -> None:
    for key, elements in _largest_tensors(program).items():
        if elements > MAX_ELEMENTS:
            message = f"this needs a tensor of {elements:,} elements, past the limit of 2^31"
            raise program.at(key).error(message, "use a smaller batch, picture or `limit`")
    if (size := _weight_bytes(program)) > MAX_FILE_BYTES:
        message = f"the weights take {size / 2**30:.1f} GB, and one ONNX file holds 2"
        raise program.at("model").error(message, "`precision = fp16` halves them")


def _largest_tensors(program: Program) -> dict[str, int]:
    """By the key that is to blame."""
    frame, backbone = program.input, program.find(Backbone)
    features = backbone.features if backbone else program.the(Predict).outputs
    tensors = {
        "input": math.prod(frame.shape),
        "input.batch": frame.batch * max(map(math.prod, features.values())),
    }
    if program.masks and program.masks.form == "image":
        rows = frame.batch * program.the(Limit).n
        tensors["postprocess.masks.form"] = rows * frame.height * frame.width
    return tensors


def _weight_bytes(program: Program) -> int:
    parameters = sum(network.parameters for network in program.networks())
    # The quantiser takes a float model, so int8 saves nothing here.
    return parameters * (2 if program.export.precision in ("fp16", "bf16") else 4)
