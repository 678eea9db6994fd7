"""What a compiled model records about how it was made."""

from importlib.metadata import version
from pathlib import PurePosixPath

import onnx_ir as ir

from detc.compiler.loading.state import weights_hash
from detc.compiler.planning.plan import Plan
from detc.compiler.spec.schema import Verify
from detc.compiler.spec.writing import write_spec
from detc.runtime.metadata import Metadata, TensorFormat

_BOUNDS = (
    "model.roi_samples",
    "proposals.nms.rounds",
    "postprocess.nms.candidates",
    "postprocess.nms.rounds",
)
_TOOLS = ("detc", "torch", "torchvision", "onnx", "onnxscript")


def describe(plan: Plan, graph: ir.Graph) -> Metadata:
    return Metadata(
        spec=portable_text(plan),
        class_names=tuple(plan.class_names),
        weights_sha256=weights_hash(plan.model),
        versions={tool: version(tool) for tool in _TOOLS},
        target=plan.target.target,
        target_version=plan.target.version or None,
        precision=plan.spec["export.precision"],
        outputs=plan.spec["export.outputs"],
        input=plan.input,
        crop=plan.geometry.region if plan.spec.uses("preprocess.crop") else None,
        masks=plan.mask_format,
        bounds={key: plan.spec[key] for key in _BOUNDS if plan.spec[key]},
        input_tensors=tuple(map(_tensor, graph.inputs)),
        output_tensors=tuple(map(_tensor, graph.outputs)),
    )


def _tensor(value: ir.Value) -> TensorFormat:
    assert value.name and value.dtype and value.shape is not None
    return TensorFormat(name=value.name, dtype=value.dtype.numpy().name, shape=value.shape.numpy())


def portable_text(plan: Plan) -> str:
    """The resolved spec, with nothing in it that depends on where its files were."""
    settings = plan.spec.settings
    numbered = plan.class_names == [str(label) for label in range(len(plan.class_names))]
    changes: dict[str, object] = {
        "classes": len(plan.class_names) if numbered else plan.class_names
    }
    for name in ("weights", "factory"):
        text = getattr(settings.model, name)
        if text and not text.startswith("hf://"):
            changes[name] = _name(text)
    model = settings.model.model_copy(update=changes)
    folder = settings.export.calibration and _name(settings.export.calibration)
    export = settings.export.model_copy(update={"calibration": folder})
    return write_spec(
        settings.model_copy(update={"model": model, "export": export, "verify": Verify()})
    )


def _name(path: str) -> str:
    return PurePosixPath(path.replace("\\", "/")).name or "."
