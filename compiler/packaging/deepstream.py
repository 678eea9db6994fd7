"""An nvinfer configuration for DeepStream, which reads the model with one of its stock parsers."""

from collections.abc import Iterator

import onnx_ir as ir
from onnx_ir.passes import common

from detc.compiler.packaging.bundle import Bundle, labels
from detc.runtime.errors import DetcError
from detc.runtime.model import metadata
from detc.runtime.model.contract import LIMITS_HIT
from detc.runtime.model.metadata import Metadata
from detc.runtime.model.stored import StoredModel, parse_onnx

# The one stock parser that takes x1 y1 x2 y2 in pixels. Like the others, it insists on exactly
# four outputs. It stops after this many objects.
_PARSER, _MOST_OBJECTS = "NvDsInferParseYoloV5CustomBatchedNMSTLT", 201
_LIBRARY = "/opt/nvidia/deepstream/deepstream/lib/libnvds_infercustomparser.so"
_COLORS, _GREY = {"rgb": 0, "bgr": 1}, 2
_FP32, _BILINEAR = 0, 1
# nvinfer chooses this name itself, from the file's, the batch, the card and the mode.
_ENGINE = "model.onnx_b1_gpu0_fp32.engine"
_DETECTOR, _NO_CLUSTERING = 0, 4


def bundle(model: StoredModel) -> Bundle:
    about = model.metadata
    if problem := next(_problems(model), None):
        raise DetcError(problem)
    rows = about.output_tensors[1].shape[1]
    notes = [
        "DeepStream's parser takes four outputs, so this copy of the model has no `limits_hit`"
    ]
    if not about.allows_tf32:
        notes.append("nvinfer lets the card round to TF32: set NVIDIA_TF32_OVERRIDE=0 to stop that")
    if rows > _MOST_OBJECTS:
        notes.append(f"that parser keeps only the best {_MOST_OBJECTS} of up to {rows} detections")
    files = {
        "config_infer.txt": _config(about, rows).encode(),
        "labels.txt": labels(about.class_names, separators=";"),
        "model.onnx": _as_nvinfer_feeds_it(model),
    }
    return Bundle(files, notes, {_ENGINE: "model.onnx"})


def _problems(model: StoredModel) -> Iterator[str]:
    about = model.metadata
    input_format = about.input
    if model.library:
        yield "DeepStream builds its own engine: package the ONNX file"
    if about.outputs != "deepstream":
        yield "DeepStream reads other outputs: compile with `export { outputs = deepstream }`"
    if about.backend not in (None, "tensorrt"):
        yield f"DeepStream runs TensorRT, and this model's `target` is {about.target}"
    if about.output_tensors[-1].name != LIMITS_HIT:
        yield "this copy is packaged for DeepStream already: package the original"
    if input_format.any_size:
        yield "DeepStream feeds one size: give `input` a `height` and `width`"
    if input_format.format != "pixels" or about.controls:
        yield "DeepStream feeds only plain pixels: remove `format` and `adjustable`"
    if input_format.channels not in (1, 3):
        yield "DeepStream feeds 1 or 3 channels: change `input`"
    if input_format.batch > 1:
        yield "DeepStream runs part-filled batches, which a static model cannot: set `batch = 1`"


def _config(about: Metadata, rows: int) -> str:
    input_format = about.input
    groups: dict[str, dict[str, object]] = {
        "property": {
            "gie-unique-id": 1,
            "network-type": _DETECTOR,
            "onnx-file": "model.onnx",
            "model-engine-file": _ENGINE,
            "labelfile-path": "labels.txt",
            "num-detected-classes": len(about.class_names),
            "batch-size": input_format.batch,
            # Its fp16 mode may round the boxes too, and its int8 mode falls back to that one.
            "network-mode": _FP32,
            **({} if about.precision == "fp32" else {"strongly-typed": 1}),
            "infer-dims": f"{input_format.channels};{input_format.height};{input_format.width}",
            "network-input-order": int(input_format.layout == "nhwc"),
            "model-color-format": _GREY
            if input_format.channels == 1
            else _COLORS[input_format.color],
            "net-scale-factor": input_format.white
            / 255,  # the graph does the rest of the normalising
            "maintain-aspect-ratio": int(about.fit == "letterbox"),
            "symmetric-padding": 0,
            "scaling-filter": _BILINEAR,  # or else it takes the nearest pixel
            "cluster-mode": _NO_CLUSTERING,
            "parse-bbox-func-name": _PARSER,
            "custom-lib-path": _LIBRARY,
        },
        "class-attrs-all": {"pre-cluster-threshold": 0, "topk": rows},
    }
    return "\n".join(
        f"[{group}]\n" + "".join(f"{key}={value}\n" for key, value in values.items())
        for group, values in groups.items()
    )


def _as_nvinfer_feeds_it(stored: StoredModel) -> bytes:
    model = ir.from_proto(parse_onnx(stored.data, "the model"))
    kept = [tensor for tensor in stored.metadata.output_tensors if tensor.name != LIMITS_HIT]
    for output in list(model.graph.outputs):
        if output.name == LIMITS_HIT:
            model.graph.outputs.remove(output)
    common.RemoveUnusedNodesPass()(model)
    # It feeds only floats. All that reads a uint8 input is a Cast to those.
    model.graph.inputs[0].type = ir.TensorType(ir.DataType.FLOAT)
    floats, (images,) = {"dtype": "float32"}, stored.metadata.input_tensors
    changes = {
        "input": stored.metadata.input.model_copy(update=floats),
        "input_tensors": (images.model_copy(update=floats),),
        "output_tensors": tuple(kept),
    }
    about = stored.metadata.model_copy(update=changes)
    model.metadata_props[metadata.KEY] = about.model_dump_json()
    data: bytes = ir.to_proto(model).SerializeToString(deterministic=True)
    return data
