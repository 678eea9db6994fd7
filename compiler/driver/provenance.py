"""What a compiled model records about how it was made."""

from importlib.metadata import version

import onnx_ir as ir

from detc.compiler.common.node_names import step_of
from detc.compiler.driver.compiled import Compiled
from detc.compiler.frontends.interface import Translation
from detc.compiler.graph.nodes import PRODUCTS
from detc.compiler.program import Program, kinds
from detc.compiler.program.outputs import Outputs
from detc.compiler.program.postprocess import SoftmaxScores, Threshold
from detc.compiler.program.preprocess import Crop, Resize
from detc.compiler.spec.portable import portable
from detc.compiler.spec.schema import Settings
from detc.compiler.spec.writing import write_spec
from detc.compiler.targets.catalog import release
from detc.runtime.model import metadata
from detc.runtime.model.carried import carried_by
from detc.runtime.model.contract import KEYPOINTS, is_background
from detc.runtime.model.metadata import Cuts, Metadata, TensorFormat

_ON_TENSOR_CORES = PRODUCTS | {"Einsum", "GRU", "LSTM", "RNN"}


def with_metadata(model: ir.Model, translation: Translation, parts: Cuts | None = None) -> Compiled:
    about = _describe(model.graph, translation, parts)
    model.metadata_props[metadata.KEY] = about.model_dump_json()
    for name, values in translation.program.controls.items():  # for a host with no JSON parser
        model.metadata_props[f"{metadata.KEY}.{name}"] = " ".join(map(str, values))
    return Compiled(ir.to_proto(model))


def _describe(graph: ir.Graph, translation: Translation, parts: Cuts | None) -> Metadata:
    program, settings = translation.program, translation.spec.settings
    target, crop = release(program.export.target, program.export.version), program.find(Crop)
    tools = ("detc", *translation.libraries, "onnx", "onnxscript")
    has_keypoints = any(output.name == KEYPOINTS for output in graph.outputs)
    outputs = tuple(map(_tensor, graph.outputs))
    filter_name = program.the(Resize).filter
    stages = tuple(stage.about for stage in translation.stages)
    return Metadata(
        spec=write_spec(
            portable(settings, program.class_names), head_order=translation.spec.head_steps
        ),
        class_names=program.class_names,
        weights_sha256=translation.weights_sha256,
        versions={tool: version(tool) for tool in tools},
        target=target.target,
        target_version=target.version or None,
        backend=target.backend,
        chip=program.export.chip,
        precision=program.precision,
        outputs=program.the(Outputs).layout,
        input=program.input,
        crop=None if crop is None else crop.region,
        masks=program.masks,
        bounds=_bounds(settings),
        input_tensors=tuple(map(_tensor, graph.inputs)),
        output_tensors=outputs,
        fit=program.fit,
        threshold=_lowest(program.the(Threshold)),
        first_label=_first_label(program),
        prequantised=program.is_quantised,
        controls=program.controls,
        allows_tf32=not any(_is_rounded_by_tf32(node, program) for node in graph.all_nodes()),
        traits=translation.all_traits(),
        has_keypoint_scores=has_keypoints and settings.head.keypoints.values != 2,
        fits_within=(fit[0], fit[1]) if (fit := settings.preprocess.resize.fit) else None,
        rounds_to_bytes=program.input.dtype == "uint8" or filter_name not in ("linear", "owlv2"),
        stages=stages,
        carried=tuple(carried_by({each.name: each.shape for each in outputs}, stages)),
        parts=parts,
    )


def _is_rounded_by_tf32(node: ir.Node, program: Program) -> bool:
    """detc's own products, such as those of NMS, carry no coordinate and no index."""
    if node.op_type not in _ON_TENSOR_CORES or node.outputs[0].dtype != ir.DataType.FLOAT:
        return False
    step = step_of(node.name) or ""
    return step.startswith(("model", "head")) or step in program.steps_with_a_network


def _first_label(program: Program) -> int:
    """Where label 0 can be reported, a class called `BG` may well be a real one."""
    name = program.class_names[0]
    return int(bool(program.find(SoftmaxScores)) or (is_background(name) and name.lower() != "bg"))


def _lowest(threshold: Threshold[kinds.Pairs]) -> float:
    return min(threshold.score) if isinstance(threshold.score, tuple) else threshold.score or 0


def _bounds(settings: Settings) -> dict[str, int]:
    bounds = {
        "model.roi_samples": settings.model.roi_samples,
        "proposals.nms.rounds": settings.proposals.nms.rounds,
        "postprocess.nms.candidates": settings.postprocess.nms.candidates,
        "postprocess.nms.rounds": settings.postprocess.nms.rounds,
    }
    return {key: bound for key, bound in bounds.items() if bound}


def _tensor(value: ir.Value) -> TensorFormat:
    assert value.name and value.dtype and value.shape is not None
    return TensorFormat(name=value.name, dtype=value.dtype.numpy().name, shape=value.shape.numpy())
