"""Sizes that no ONNX file can hold, found from the plan alone and so before the long work."""

import math

from detc.compiler.planning.plan import Plan
from detc.compiler.spec.maxima import MAX_ELEMENTS

# Protobuf's limit, less room for the nodes.
MAX_FILE_BYTES = 2**31 - (16 << 20)


def require_within_limits(plan: Plan) -> None:
    spec, form = plan.spec, plan.input
    tensors = {"input": math.prod(form.shape)}
    tensors["input.batch"] = form.batch * max(map(math.prod, plan.shapes.features.values()))
    if plan.mask_format and plan.mask_format.form == "image":
        rows = form.batch * spec["postprocess.limit.n"]
        tensors["postprocess.masks.form"] = rows * form.height * form.width
    for key, elements in tensors.items():
        if elements > MAX_ELEMENTS:
            message = f"this needs a tensor of {elements:,} elements, past the limit of 2^31"
            raise spec.error(key, message, "use a smaller batch, picture or `limit`")
    width = 2 if spec["export.precision"] == "fp16" else 4  # the quantiser takes a float model
    if (size := width * sum(p.numel() for p in plan.model.parameters())) > MAX_FILE_BYTES:
        message = f"the weights take {size / 2**30:.1f} GB, and one ONNX file holds 2"
        raise spec.error("model", message, "`precision = fp16` halves them")
