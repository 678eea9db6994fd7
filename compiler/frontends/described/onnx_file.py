"""An ONNX file, and what it says of itself."""

import copy
import hashlib
from functools import cached_property
from pathlib import Path

import onnx
import onnx_ir as ir

from detc.compiler.common.maxima import MAX_FILE_BYTES
from detc.compiler.common.places import Place
from detc.compiler.frontends.described.starting import starting_at
from detc.runtime.errors import DetcError, first_line
from detc.runtime.model import metadata
from detc.runtime.model.stored import read_onnx, weight_bytes


class OnnxFile:
    def __init__(self, path: Path, place: Place, picture: str | None = None) -> None:
        """`picture` is the inner tensor at which its network is to start."""
        self.name, self.place = path.name, place
        self.proto = _read(path, place)
        # Now, since onnx_ir writes names into the tensors of a proto that it reads.
        self.weights_sha256 = weights_sha256(self.proto)
        self.about = {entry.key: entry.value for entry in self.proto.metadata_props}
        if metadata.KEY in self.about:
            raise place.error(f"{self.name} is a compiled model already", "name the network's file")
        if picture:
            self.proto = starting_at(self.proto, picture, place)
        self.outputs = [value.name for value in self.proto.graph.output]
        self.tensors = [name for node in self.proto.graph.node for name in node.output if name]

    def holding(self, proto: onnx.ModelProto) -> "OnnxFile":
        """With another form of the same network."""
        other = copy.copy(self)
        other.proto = proto
        vars(other).pop("graph", None)
        return other

    @cached_property
    def graph(self) -> ir.Graph:
        """All of it, to be read but not changed."""
        model: ir.Model = ir.from_proto(self.proto)
        model.graph.sort()
        return model.graph


def weights_sha256(proto: onnx.ModelProto) -> str:
    """Of the nodes too, but not of the date of the export or of where the weights were kept."""
    digest = hashlib.sha256()
    for part in (*proto.graph.node, *proto.functions):
        digest.update(part.SerializeToString(deterministic=True))
    for tensor in proto.graph.initializer:
        digest.update(tensor.name.encode() + onnx.numpy_helper.to_array(tensor).tobytes())
    return digest.hexdigest()


def _read(path: Path, place: Place) -> onnx.ModelProto:
    try:
        proto = read_onnx(path)
    except DetcError as error:
        raise place.error(str(error)) from None
    if (size := weight_bytes(proto)) > MAX_FILE_BYTES:
        message = f"{path.name} has {size / 2**30:.1f} GB of weights, and detc takes up to 2 GB"
        raise place.error(message, "a compiled model is one ONNX file, which holds no more")
    try:
        onnx.load_external_data_for_model(proto, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        message = f"{path.name} keeps its weights in another file: {first_line(error)}"
        raise place.error(message, "put that file beside it") from error
    return proto
