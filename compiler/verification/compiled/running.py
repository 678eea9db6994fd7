"""Runs the compiled model, and a copy of it that also gives its inner tensors."""

import json
from collections.abc import Iterator
from functools import cached_property

import onnx

from detc.compiler.common import taps
from detc.compiler.verification.compiled.half import with_explicit_rounding
from detc.runtime.model.backends import device_of
from detc.runtime.model.stored import StoredModel, entry, parse_onnx
from detc.runtime.pictures.inputs import Tensors
from detc.runtime.runners import Runner, choose_backend, open_runner
from detc.runtime.runners.options import Options


class ModelUnderTest:
    def __init__(
        self, model: StoredModel, backend: str | None, options: Options | None = None
    ) -> None:
        self.model, self.options = model, options or Options()
        self.metadata = about = model.metadata
        self.is_an_engine = model.library is not None and about.device != "npu"
        # No CPU computes these, so ONNX Runtime is made to round as their hardware does.
        is_narrow = about.precision == "bf16" or (
            about.precision == "fp16" and about.device != "cpu"
        )
        is_built = model.library is not None or self.options.simulate
        self._imitates = is_narrow and not is_built and backend in (None, "onnxruntime")
        if self._imitates:
            rounding = with_explicit_rounding(parse_onnx(model.data, "the model"))
            in_fp32 = about.model_copy(update={"precision": "fp32"})
            self.model = StoredModel(rounding.SerializeToString(), in_fp32)
        self.backend = choose_backend(self.model, backend, simulate=self.options.simulate)
        self._runner = open_runner(self.model, self.backend, self.options)
        self._taps: dict[str, str] = {}

    @property
    def notes(self) -> Iterator[str]:
        about, precision = self.metadata, self.metadata.precision
        if about.device == "npu" and self.backend != about.backend:
            yield "an NPU rounds in its own way: verify on the device, or with `--simulate`"
        elif self._imitates:
            whose = "a GPU's fp16" if precision == "fp16" else "bf16"
            yield f"{whose} rounding was simulated after each layer"
        elif precision == "bf16" and self.backend == "openvino":
            yield "on a CPU without bf16, OpenVINO computes in fp32 and shows no loss"

    def run(self, feeds: Tensors) -> Tensors:
        return self._runner.run(feeds)

    def taps(self, feeds: Tensors) -> Tensors:
        """The inner tensors that the compiler marked, each as [B,...], if they can be read."""
        if self._probe is None:
            return {}
        outputs, batch = self._probe.run(feeds), self.model.metadata.input.batch
        tensors = {tap: outputs[name].copy() for tap, name in self._taps.items()}
        return {
            tap: tensor if len(tensor) == batch else tensor.reshape(batch, -1, *tensor.shape[1:])
            for tap, tensor in tensors.items()
        }

    @cached_property
    def _probe(self) -> Runner | None:
        """A copy of the model with more outputs. The model itself is tested as it is."""
        if self.model.library or device_of(self.backend) == "npu":
            return None
        proto = parse_onnx(self.model.data, "the model")
        known: dict[str, onnx.ValueInfoProto] = {v.name: v for v in proto.graph.value_info}
        marked = json.loads(entry(proto, taps.KEY) or "{}")
        self._taps = {tap: name for tap, name in marked.items() if name in known}
        proto.graph.output.extend(known[name] for name in dict.fromkeys(self._taps.values()))
        return open_runner(
            StoredModel(proto.SerializeToString(), self.model.metadata), self.backend
        )
