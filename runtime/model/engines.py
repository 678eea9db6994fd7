"""Builds an engine with `tensorrt` or `tensorrt_rtx`, whose Python APIs are the same here."""

import importlib.util
import re
from functools import cache
from typing import Any

from detc.runtime.errors import DetcError, EngineError
from detc.runtime.model.stored import StoredModel
from detc.runtime.system.libraries import require
from detc.runtime.system.progress import announce

LIBRARIES = ("tensorrt", "tensorrt_rtx")

# How detc names a node: its step, a slash, its op and a number.
_NODE = re.compile(r"([a-z_]+(?:\.[a-z_]+)*)/[A-Z]\w*_\d+")


def installed_library(preferred: str | None = None) -> str:
    names = [preferred] if preferred in LIBRARIES else []
    for name in (*names, *LIBRARIES):
        if name and importlib.util.find_spec(name):
            return name
    raise DetcError("this needs TensorRT: run `pip install tensorrt` or `pip install tensorrt-rtx`")


@cache
def logger_for(library: str) -> Any:
    """TensorRT keeps the first logger that it is given. This one holds its errors for ours."""
    trt = require(library)

    class Logger(trt.ILogger):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            super().__init__()
            self.errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.ERROR):
                self.errors.append(message)

    return Logger()


def build_from(
    model: StoredModel, library: str | None = None, *, tf32: bool = False
) -> StoredModel:
    library = library or installed_library(model.metadata.backend)
    announce(f"Building the engine with {library}")
    engine = build_engine(model.data, library, precision=model.metadata.precision, tf32=tf32)
    return StoredModel(engine, model.metadata, library)


def build_engine(
    model: bytes, library: str, *, precision: str = "fp32", tf32: bool = False
) -> bytes:
    if library not in LIBRARIES:
        raise DetcError(f"engines are built by {' or '.join(LIBRARIES)}, not by `{library}`")
    trt, logger = require(library), logger_for(library)
    logger.errors.clear()
    try:
        builder = trt.Builder(logger)
    except (TypeError, RuntimeError) as error:
        raise DetcError(f"{library} did not start: it needs an NVIDIA GPU and driver") from error
    flags = trt.NetworkDefinitionCreationFlag
    typed = hasattr(flags, "STRONGLY_TYPED")
    network = builder.create_network(
        1 << int(flags.STRONGLY_TYPED if typed else flags.EXPLICIT_BATCH)
    )
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(model):
        errors = [parser.get_error(index) for index in range(parser.num_errors)]
        raise EngineError(_explain(library, [_describe(error) for error in errors]))
    config = builder.create_builder_config()
    if not tf32:
        config.clear_flag(trt.BuilderFlag.TF32)
    if hasattr(trt.BuilderFlag, "REQUIRE_USER_ALLOCATION"):  # TensorRT-RTX, to allow a CUDA graph
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)
    if precision != "fp32" and not typed:
        _obey_types(trt, network, config, precision)
    logger.errors.clear()
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise EngineError(_explain(library, logger.errors))
    return bytes(engine)


def _obey_types(trt: Any, network: Any, config: Any, precision: str) -> None:
    """8.6 has no strong typing, and with fp16 allowed would use it for the boxes too."""
    config.set_flag(getattr(trt.BuilderFlag, precision.upper()))
    if precision != "fp16":
        return
    config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    for layer in network:
        inputs = [layer.get_input(index) for index in range(layer.num_inputs)]
        outputs = [layer.get_output(index) for index in range(layer.num_outputs)]
        # A comparison or a cast gives no float, but must not round the one that it reads.
        if any(_is_fp32(trt, tensor) for tensor in (*inputs, *outputs)):
            layer.precision = trt.float32
        for index, result in enumerate(outputs):
            if _is_fp32(trt, result):
                layer.set_output_type(index, trt.float32)


def _is_fp32(trt: Any, tensor: Any) -> bool:
    return tensor is not None and tensor.dtype == trt.float32 and not tensor.is_shape_tensor


def _describe(error: Any) -> str:
    node = error.node_name() if hasattr(error, "node_name") else ""
    return f"{node}: {error.desc()}" if node else str(error.desc())


def _explain(library: str, errors: list[str]) -> str:
    lines = [f"{library} refused the model"]
    # TensorRT-RTX builds without a driver, but complains of that too whenever a build fails.
    errors = [error for error in errors if "cudaError 35" not in error] or errors
    for error in list(dict.fromkeys(errors))[:10]:
        step = _NODE.search(error)
        lines.append(f"  in step `{step[1]}`, {error.strip()}" if step else f"  {error.strip()}")
    return "\n".join(lines)
