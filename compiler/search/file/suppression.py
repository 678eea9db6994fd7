"""The settings of an NMS inside a file, whether it is ONNX's own node or a plugin."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir

from detc.compiler.frontends.described import flow
from detc.compiler.search.file.statements import Stated, Statements, said

_SOURCE = "the NMS inside the file"
_MOST_ROWS = 10_000
# Each plugin has names of its own.
_IOU = ("iou_threshold", "iouThreshold", "nms_threshold")
_THRESHOLD = ("score_threshold", "scoreThreshold")
_LIMIT = ("max_output_boxes", "keepTopK", "keep_topk", "keep_top_k")
_KEEP_A_NUMBER = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze")
_COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_PICK_FROM_THE_FIRST = ("Gather", "GatherElements", "GatherND", "Compress", "Slice", "TopK")


def of_the_nms(graph: ir.Graph, picture: str) -> Statements:
    nodes = [node for node in graph.all_nodes() if flow.is_nms(node)]
    if not nodes:
        return Statements()
    around = _Surroundings(graph, picture, nodes)
    is_a_plugin = nodes[0].op_type != "NonMaxSuppression"
    settings = _of_a_plugin(nodes[0]) if is_a_plugin else around.statements()
    return replace(settings, may_have_objectness=Stated(around.multiplies_scores(), _SOURCE))


def _of_a_plugin(node: ir.Node) -> Statements:
    def attribute(names: tuple[str, ...]) -> Any:
        return next((node.attributes[n].value for n in names if n in node.attributes), None)

    return Statements(
        threshold=said(_fraction(attribute(_THRESHOLD)), _SOURCE),
        every_class=said(True, _SOURCE),
        iou=said(_fraction(attribute(_IOU)), _SOURCE),
        agnostic=said(bool(attribute(("class_agnostic",))), _SOURCE),
        limit=said(_count(attribute(_LIMIT)), _SOURCE),
    )


class _Surroundings:
    """ONNX's node leaves the threshold, the classes and the limit partly to the nodes around it."""

    def __init__(self, graph: ir.Graph, picture: str, nodes: list[ir.Node]) -> None:
        self._node, self._count = nodes[0], len(nodes)
        self._live = flow.made_from(graph, picture)
        outermost = next(n for n in graph if self._node in flow.with_its_bodies(n))
        self._is_in_a_body = outermost is not self._node
        self._later = flow.following(graph, outermost.outputs)
        self._earlier = list(self._leading_to([*flow.read_by(outermost)], with_indices=True))

    def statements(self) -> Statements:
        boxes, _, most, iou, threshold = [*self._node.inputs, None, None, None][:5]
        cuts = [_fraction(_number(threshold)), *self._compared_with()]
        has_a_best_class = any(map(_takes_the_best_class, self._earlier))
        has_labels = has_a_best_class or any(map(_gives_labels, self._earlier))
        moves_apart = any(map(_gives_labels, self._leading_to([boxes], with_indices=False)))
        is_one_group = has_labels and self._count == 1
        limit = said(next(filter(None, self._kept(self._later)), None), _SOURCE)
        if not limit and (of_a_group := _count(_number(most))):
            caveat = (
                "" if is_one_group else "There it is the most for each class, and here for all."
            )
            limit = Stated(of_a_group, _SOURCE, caveat)
        return Statements(
            threshold=said(max(filter(None, cuts), default=None), _SOURCE),
            every_class=said(not has_a_best_class, _SOURCE),
            iou=said(_fraction(_number(iou)), _SOURCE),
            agnostic=said(is_one_group and not moves_apart, _SOURCE),
            limit=limit,
        )

    def multiplies_scores(self) -> bool:
        """Whether two of the network's numbers are multiplied before the NMS ranks by them."""
        ranked = self._leading_to([*self._node.inputs[1:2]], with_indices=False)
        products = (node for node in ranked if node.op_type == "Mul")
        return self._is_in_a_body or any(self._live.issuperset(node.inputs) for node in products)

    def _leading_to(
        self, values: list[ir.Value | None], *, with_indices: bool
    ) -> Iterator[ir.Node]:
        """Back to the learned layers. Without indices, only along the numbers themselves."""
        seen: set[ir.Node] = set()
        while values:
            node = value.producer() if (value := values.pop()) is not None else None
            if node is None or node in seen or flow.is_learned(node) or node.op_type == "Shape":
                continue
            seen.add(node)
            yield node
            picks = node.op_type in _PICK_FROM_THE_FIRST and not with_indices
            values += node.inputs[:1] if picks else flow.read_by(node)

    def _compared_with(self) -> Iterator[float | None]:
        for node in self._earlier:
            if node.op_type in _COMPARISONS and node.inputs[0] in self._live:
                yield _fraction(_number(node.inputs[1]))

    def _kept(self, nodes: list[ir.Node]) -> Iterator[int | None]:
        """The counts at which these nodes cut the NMS's result off."""
        for node in nodes:
            if node.op_type == "TopK":
                k = node.attributes["k"].value if "k" in node.attributes else _bound(node.inputs[1])
                yield _count(k)
            elif node.op_type == "Slice" and len(node.inputs) > 2 and _is_of_the_result(node):
                yield _count(_bound(node.inputs[2]))


def _is_of_the_result(cut: ir.Node) -> bool:
    """Whether it slices the list of kept rows itself, along its length."""
    axis = _number(cut.inputs[3]) if len(cut.inputs) > 3 else 0
    return axis == 0 and _number(cut.inputs[1]) == 0 and _number(cut.inputs[2]) != 1


def _takes_the_best_class(node: ir.Node) -> bool:
    """Its label need not reach the NMS, but only its score."""
    if node.op_type not in ("ArgMax", "ReduceMax") or (scores := node.inputs[0]) is None:
        return False
    return any(reader.op_type == "ArgMax" for reader in scores.consumers())


def _gives_labels(node: ir.Node) -> bool:
    return node.op_type in ("ArgMax", "Mod")


def _number(value: ir.Value | None) -> float | None:
    """That of a constant with one element."""
    while value is not None:
        if (tensor := ir.convenience.get_const_tensor(value)) is not None:
            return float(tensor.numpy().item()) if tensor.size == 1 else None
        node = value.producer()
        value = node.inputs[0] if node and node.op_type in _KEEP_A_NUMBER else None
    return None


def _bound(value: ir.Value | None) -> float | None:
    """A constant, or the constant in the smaller of one and a tensor's length."""
    node = value.producer() if value is not None else None
    if node and node.op_type in _KEEP_A_NUMBER:
        return _bound(node.inputs[0])
    if node and node.op_type in ("Where", "Min", "ReduceMin", "Concat"):
        return next(filter(None, map(_bound, node.inputs)), None)
    return _number(value)


def _fraction(number: float | None) -> float | None:
    """As it was written, before float32 rounded it."""
    return float(str(np.float32(number))) if number is not None and 0 < number <= 1 else None


def _count(number: float | None) -> int | None:
    return int(number) if number is not None and 1 <= number <= _MOST_ROWS else None
