"""Compiled models on disk: an ONNX file, or an engine with its metadata beside it."""

import hashlib
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from detc.runtime.errors import DetcError
from detc.runtime.model.metadata import KEY, Metadata, parse_metadata
from detc.runtime.system import files
from detc.runtime.system.files import PathLike


@dataclass(frozen=True)
class StoredModel:
    data: bytes = field(repr=False)
    metadata: Metadata
    library: str | None = None
    """For an engine, the TensorRT library that built it."""


def read_model(path: PathLike) -> StoredModel:
    data = files.read(path)
    # An engine's first letter varies with the library. An ONNX file starts with the byte 8.
    if data[1:4] == b"trt" or (data[:1] != b"\x08" and sidecar(path).exists()):
        return _read_engine(path, data)
    return StoredModel(data, metadata_of(parse_onnx(data, path), str(path)))


def from_proto(proto: onnx.ModelProto) -> StoredModel:
    return StoredModel(proto.SerializeToString(), metadata_of(proto, "the model"))


def read_onnx(path: PathLike) -> onnx.ModelProto:
    """Any ONNX file. Weights that it keeps in other files are not read."""
    return parse_onnx(files.read(path), path)


def external_files(path: Path) -> set[Path]:
    """Those that an ONNX file keeps its weights in."""
    graph = read_onnx(path).graph
    tensors = [*graph.initializer, *(a.t for node in graph.node for a in node.attribute)]
    entries = (item for tensor in tensors for item in tensor.external_data)
    return {path.parent / item.value for item in entries if item.key == "location"}


def weight_bytes(proto: onnx.ModelProto) -> int:
    """Wherever they are kept."""
    return sum(
        math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in _initializers(proto.graph)
    )


def _initializers(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for attribute in (each for node in graph.node for each in node.attribute if each.HasField("g")):
        yield from _initializers(attribute.g)


def parse_onnx(data: bytes, origin: PathLike) -> onnx.ModelProto:
    try:
        proto = onnx.load_model_from_string(data)
    except DecodeError:
        proto = onnx.ModelProto()
    if not proto.HasField("graph") or not proto.opset_import:
        raise DetcError(f"{origin} is not an ONNX model, or is cut short")
    return proto


def metadata_of(proto: onnx.ModelProto, origin: str) -> Metadata:
    return parse_metadata(entry(proto, KEY), origin)


def entry(proto: onnx.ModelProto, key: str) -> str | None:
    return next((item.value for item in proto.metadata_props if item.key == key), None)


def sidecar(engine: PathLike) -> Path:
    """The engine itself stays exactly as TensorRT wrote it, for trtexec and servers to load."""
    return Path(f"{engine}.json")


def write_engine(path: PathLike, engine: StoredModel) -> None:
    about = {"library": engine.library, "sha256": hashlib.sha256(engine.data).hexdigest()}
    text = json.dumps(engine.metadata.model_dump() | {"engine": about}, indent=2) + "\n"
    files.write_together({path: engine.data, sidecar(path): text.encode()})


def _read_engine(path: PathLike, data: bytes) -> StoredModel:
    if not sidecar(path).exists():
        raise DetcError(f"{path} needs {sidecar(path)}, which `detc build` writes beside an engine")
    text = files.read(sidecar(path))
    metadata = parse_metadata(text, str(path))
    about = json.loads(text).get("engine", {})
    if about.get("sha256") != hashlib.sha256(data).hexdigest():
        raise DetcError(f"{path} is cut short, or {sidecar(path)} belongs to another engine")
    return StoredModel(data, metadata, about["library"])
