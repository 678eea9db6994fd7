"""Compiled models on disk: an ONNX file, an engine with its metadata, or an NPU's folder."""

import hashlib
import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from detc.runtime.errors import DetcError
from detc.runtime.model.metadata import KEY, Metadata, parse_metadata
from detc.runtime.model.parts import FILE_NAMES, Parts
from detc.runtime.system import files
from detc.runtime.system.files import PathLike
from detc.runtime.system.libraries import require

METADATA_FILE = "metadata.json"
BUILT_NETWORKS = {"qnn": "network.qnn.onnx", "rknn": "network.rknn"}


@dataclass(frozen=True)
class StoredModel:
    data: bytes = field(repr=False)
    metadata: Metadata
    library: str | None = None
    """The backend that built `data`, unless that is an ONNX file."""
    built_parts: Parts | None = field(default=None, repr=False)
    """For an NPU's folder, whose `data` is only the network."""

    def parts(self) -> Parts:
        if self.built_parts:
            return self.built_parts
        if self.library:
            raise DetcError("an engine cannot be taken apart: give its ONNX file")
        require("onnx_ir")  # a board that only runs folders need not have it
        from detc.runtime.model.cutting import cut

        return cut(parse_onnx(self.data, "the model"), self.metadata)


def read_model(path: PathLike) -> StoredModel:
    if os.path.isdir(path):  # noqa: PTH112
        return _read_folder(Path(path))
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
    files.write_together({path: engine.data, sidecar(path): _record(engine, _digest(engine.data))})


def folder_files(built: StoredModel) -> dict[str, bytes]:
    """What an NPU's folder holds, by name."""
    assert built.library is not None
    models = {BUILT_NETWORKS[built.library]: built.data, **built.parts().by_file_name()}
    digests = {name: _digest(data) for name, data in models.items()}
    return models | {METADATA_FILE: _record(built, digests)}


def _record(built: StoredModel, sha256: str | dict[str, str]) -> bytes:
    about = {"engine": {"library": built.library, "sha256": sha256}}
    return f"{json.dumps(built.metadata.model_dump() | about, indent=2)}\n".encode()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _read_engine(path: PathLike, data: bytes) -> StoredModel:
    if not sidecar(path).exists():
        raise DetcError(f"{path} needs {sidecar(path)}, which `detc build` writes beside an engine")
    text = files.read(sidecar(path))
    metadata = parse_metadata(text, str(path))
    about = json.loads(text).get("engine", {})
    if about.get("sha256") != _digest(data):
        raise DetcError(f"{path} is cut short, or {sidecar(path)} belongs to another engine")
    return StoredModel(data, metadata, about["library"])


def _read_folder(folder: Path) -> StoredModel:
    not_built = f"{folder} is a folder, and not one that `detc build` wrote for an NPU"
    if not (folder / METADATA_FILE).exists():
        raise DetcError(not_built)
    text = files.read(folder / METADATA_FILE)
    metadata, about = parse_metadata(text, str(folder)), json.loads(text).get("engine", {})
    if (library := about.get("library")) not in BUILT_NETWORKS:
        raise DetcError(not_built)

    def whole(name: str) -> bytes:
        if _digest(data := files.read(folder / name)) != about.get("sha256", {}).get(name):
            raise DetcError(f"{folder / name} is cut short, or belongs to another model")
        return data

    parts = Parts(*map(whole, FILE_NAMES))
    return StoredModel(whole(BUILT_NETWORKS[library]), metadata, library, parts)
