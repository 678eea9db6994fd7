"""A published file, or a stand-in for it, between its spec and its publisher's pipeline."""

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
from scipy.optimize import linear_sum_assignment

from detc.runtime.results.boxes import Upright
from support.cases import Case, shipped


def case_for(name, file, frame, *settings):
    height, width = frame
    own = [f"model.onnx={file}", f"input.height={height}", f"input.width={width}"]
    if name == "centerface":  # its size follows the frame's
        own += [
            f"preprocess.resize.{k}={-(-v // 32) * 32}"
            for k, v in (("height", height), ("width", width))
        ]
    return Case(None, *own, *settings, text=f'extend "{shipped(name).as_posix()}"')


class Host:
    """Runs a file as its publisher does. `widened` turns its float16 into float32 first."""

    def __init__(self, file, *, widened=False):
        self._proto, self._session = onnx.load(file), None
        graph = self._proto.graph
        weights = {tensor.name for tensor in graph.initializer}
        self._inputs = [value for value in graph.input if value.name not in weights]
        del graph.value_info[:]
        for value in (self._inputs[0], *graph.output):
            value.type.tensor_type.ClearField("shape")
        if widened:
            _widen(graph)

    def __call__(self, *arrays, inner=()):
        if self._session is None:
            self._proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
            options = onnxruntime.SessionOptions()
            options.log_severity_level = 4
            self._session = onnxruntime.InferenceSession(self._proto.SerializeToString(), options)
        feeds = {value.name: array for value, array in zip(self._inputs, arrays, strict=True)}
        return self._session.run(None, feeds)


def _widen(graph):
    half, single = onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
        if tensor.data_type == half:
            array = onnx.numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == half:
            attribute.i = single
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type == half:
            value.type.tensor_type.elem_type = single


def offsets(ours, theirs, iou=0.5):
    """For each pair of one class: how far its corners and points are off, and then its score."""
    overlap = Upright(ours.boxes).overlap(Upright(theirs.boxes))
    distance = abs(ours.boxes[:, None] - theirs.boxes).max(axis=2, initial=0)
    is_pair = ((overlap >= iou) | (distance < 1)) & (ours.labels[:, None] == theirs.labels)
    cost = np.where(is_pair, distance + abs(ours.scores[:, None] - theirs.scores), 1e9)
    rows, others = linear_sum_assignment(cost)
    rows, others = rows[is_pair[rows, others]], others[is_pair[rows, others]]
    pixels = distance[rows, others]
    if theirs.points.shape[1]:
        points = abs(ours.keypoints[rows, :, :2] - theirs.points[others])
        pixels = np.maximum(pixels, points.max(axis=(1, 2), initial=0))
    return pixels, abs(ours.scores[rows] - theirs.scores[others])


def anonymous(proto):
    """With every tensor and node renamed, and no metadata."""
    model = ir.from_proto(proto)
    graph, nodes = model.graph, list(model.graph.all_nodes())
    values = [*graph.inputs, *graph.initializers.values(), *(v for n in nodes for v in n.outputs)]
    for number, each in enumerate([*dict.fromkeys(values), *nodes]):
        each.name = each.name and f"anonymous{number}"
    model.metadata_props.clear()
    return ir.to_proto(model)
