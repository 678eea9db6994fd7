"""An ONNX file as a `Source`: cut down to what the `head` reads, and fed as the spec says."""

from collections.abc import Collection, Sequence
from functools import partial

import onnx
import onnx_ir as ir
import torch
from torch import Tensor

from detc.compiler.common.errors import SpecError
from detc.compiler.frontends.described import flow, graphs
from detc.compiler.frontends.described.adapting import adapt
from detc.compiler.frontends.described.feeding import FurtherInputs, picture_input
from detc.compiler.frontends.described.naming import tensors_read
from detc.compiler.frontends.described.onnx_file import OnnxFile
from detc.compiler.frontends.described.refusals import require_plain
from detc.compiler.program import Network, Size
from detc.compiler.program.network import Shape
from detc.compiler.reference.described.network import Raw
from detc.compiler.reference.described.onnx_network import OnnxNetwork
from detc.compiler.spec.spec import Spec
from detc.grammar.diagnostics import Diagnostic
from detc.runtime.errors import first_line


class OnnxSource:
    def __init__(
        self, file: OnnxFile, spec: Spec, canvas: Size, tensors: Sequence[str] = ()
    ) -> None:
        """`tensors` are those to compute, in place of those that the `head` reads."""
        self.file, self._spec, self._canvas = file, spec, canvas
        tensors = tensors or tensors_read(spec, file)
        self._model = graphs.cut(file.proto, tensors)
        graph, given = self._model.graph, spec.settings.input
        require_plain(file.name, graph, file.place)
        was_float16 = graphs.widen(self._model)
        further = spec.settings.model.inputs or {}
        self.picture = picture = picture_input(
            file.name, graph, given.channels, file.place, further
        )
        self._further = FurtherInputs(spec, graph, picture)
        self._further.require_known(file.name, [v.name or "" for v in file.graph.inputs])
        if picture.channels not in (None, given.channels):
            message = f"{file.name} takes {picture.channels} channels"
            hint = f"set `channels = {picture.channels}`"
            if spec.is_a_stage:
                raise file.place.error(message, "a stage's crops have the channels of the frame")
            raise spec.at("input.channels").error(message, hint)
        # A batch that is fixed at the spec's is filled with copies.
        self._batch = given.batch if picture.batch == given.batch else 1
        self.untouched = OnnxNetwork(file.proto, spec, tensors)
        self.warnings: list[Diagnostic] = []
        self._without_a_batch_axis = self._try_out()
        self.takes_bytes, self.about = picture.takes_bytes, file.about
        self.precision = "int8" if graphs.is_quantised(graph) else "fp16" if was_float16 else "fp32"
        if was_float16 and spec.settings.export.precision == "fp32":
            message = f"{file.name} is in float16, and is widened to float32"
            self.warnings.append(file.place.warning(message, "for a GPU, add `precision = fp16`"))
        if self.precision == "int8":
            message = f"{file.name} is quantised already, so the model is int8"
            self.warnings.append(file.place.warning(message, "`verify` uses int8's tolerances"))
        # Its ranges would be those of a whole batch, so one picture would change another's answer.
        mixes_pictures = any(node.op_type == "DynamicQuantizeLinear" for node in graph)
        self.takes_one_picture = self._batch == 1 and bool(
            picture.batch or self._without_a_batch_axis or mixes_pictures
        )

    def _try_out(self) -> set[str]:
        """A file may declare wrong sizes, so running it decides. Gives the unbatched outputs."""
        blank = torch.zeros(1, self._spec.settings.input.channels, *self._canvas)
        self._further.arrays(self._batch, self._canvas)  # a bad value has an error of its own
        outputs = self._outputs_for(blank)
        unbatched = {name for name, x in outputs.items() if x.shape[:1] != (self._batch,)}
        if unbatched and (self.picture.batch or 1) > 1:
            raise self._refusal(f"`{min(unbatched)}` does not start with the batch")
        if not self._is_as_declared:
            self._require_any_size(blank)
        return unbatched

    def _outputs_for(self, canvas: Tensor) -> Raw:
        try:
            return self.untouched.for_a_batch(canvas)
        except Exception as error:
            raise self._refusal(first_line(error)) from error

    def _require_any_size(self, blank: Tensor) -> None:
        """One size may run by luck, as a turned one does with a table of anchors inside."""
        self._outputs_for(torch.cat([blank, blank], dim=2))
        height, width = self._declared_size
        message = f"{self.file.name} declares {height}x{width}, and is given {_text(self._canvas)}"
        hint = "it runs, but may have been made for that size: check its results"
        self.warnings.append(self._spec.at("preprocess.resize").warning(message, hint))

    @property
    def _declared_size(self) -> Size:
        height, width = self.picture.size
        return height or self._canvas[0], width or self._canvas[1]

    @property
    def _is_as_declared(self) -> bool:
        return self._declared_size == self._canvas

    def _refusal(self, reason: str) -> SpecError:
        at, name, batch = self._spec.at, self.file.name, self.picture.batch
        if not self._is_as_declared:
            height, width = self._declared_size
            message = (
                f"the network takes {height}x{width}, and would be given {_text(self._canvas)}"
            )
            steps = (
                f"`resize(fit = [{height}, {width}])` and `pad(height = {height}, width = {width})`"
            )
            if self._spec.is_a_stage:
                steps = f"`resize(height = {height}, width = {width})`"
            return at("preprocess.resize").error(message, f"in `preprocess`, write {steps}")
        if batch not in (None, self._batch):
            hint = f"set `batch = {batch}`, or export it with a batch of 1"
            return at("input.batch").error(f"{name} takes batches of {batch}", hint)
        message = f"the network does not run at {_text(self._canvas)}: {reason}"
        return at("preprocess.resize").error(message, "`resize` and `pad` to a size that it takes")

    def _proto(self, batch: int, canvas: Size) -> onnx.ModelProto:
        """With the shapes that it will be given in place of those that it declares."""
        proto: onnx.ModelProto = ir.to_proto(self._model)
        shapes = {name: x.shape for name, x in self._further.arrays(batch, canvas).items()}
        channels = self._spec.settings.input.channels
        shapes[self.picture.name] = self.picture.shape(batch, channels, canvas)
        for value in proto.graph.input:
            dtype = value.type.tensor_type.elem_type
            value.type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, shapes[value.name]))
        return proto

    def weights_sha256(self) -> str:
        return self.file.weights_sha256

    def derived_from(self, outputs: Collection[str]) -> set[str]:
        others = flow.made_from(self.file.graph, self.picture.name, but_by=outputs)
        return set(self.file.outputs) - {value.name for value in others}

    def traits(self, canvas: Size) -> dict[str, str]:
        return {}

    def network(self, outputs: Sequence[str]) -> Network:
        parameters = graphs.count_parameters(self._model.graph)
        return Network(self.file.name, parameters, partial(self._export, outputs), tuple(outputs))

    def _export(self, outputs: Sequence[str], shapes: Sequence[Shape]) -> ir.Graph:
        batch, _, height, width = shapes[0]
        proto = ir.to_proto(graphs.cut(self._proto(batch, (height, width)), outputs))
        graph = graphs.in_our_opset(self.file.name, proto, self.file.place)
        constants = self._further.arrays(batch, (height, width))
        adapt(graph, self.picture, constants, self._without_a_batch_axis)
        return graph


def _text(size: Size) -> str:
    return f"{size[0]}x{size[1]}"
