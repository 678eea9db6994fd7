"""OpenVINO, on the CPU."""

from collections import deque

from detc.runtime.errors import DetcError
from detc.runtime.model.metadata import Metadata
from detc.runtime.model.stored import StoredModel
from detc.runtime.pictures.inputs import Tensors
from detc.runtime.runners.options import Options
from detc.runtime.system.cores import default_threads
from detc.runtime.system.libraries import require


class OpenVinoRunner:
    def __init__(self, model: StoredModel, options: Options) -> None:
        core = require("openvino").Core()
        config = _config(model.metadata)
        config["INFERENCE_NUM_THREADS"] = options.threads or default_threads()
        if options.lanes > 1:
            config["NUM_STREAMS"] = options.lanes
        try:
            compiled = core.compile_model(core.read_model(model.data), "CPU", config)
        except RuntimeError as error:
            reason = str(error).strip().splitlines()[-1]
            raise DetcError(f"OpenVINO cannot load the model: {reason}") from error
        self._has_one_lane = options.lanes == 1
        self._requests = deque(compiled.create_infer_request() for _ in range(options.lanes))

    def run(self, feeds: Tensors) -> Tensors:
        request = self._requests.pop()
        try:
            outputs = request.infer(feeds, share_inputs=True, share_outputs=self._has_one_lane)
        finally:
            self._requests.append(request)
        return {name: tensor for port, tensor in outputs.items() for name in port.get_names()}


def _config(about: Metadata) -> dict[str, object]:
    if about.precision == "bf16":  # this keeps each tensor's own type
        return {"EXECUTION_MODE_HINT": "ACCURACY"}
    # Left alone, it computes everything in bf16 or fp16 on CPUs that can: boxes included.
    config: dict[str, object] = {"INFERENCE_PRECISION_HINT": "f32"}
    if about.backend != "openvino" or about.prequantised:
        # Its int8 kernels overflow on 8-bit weights without VNNI, and it misreads a Concat of
        # quantised and float tensors. So Q/DQ pairs that were not placed for it round in float.
        config["LP_TRANSFORMS_MODE"] = "NO"
    return config


def start(model: StoredModel, backend: str, options: Options) -> OpenVinoRunner:
    return OpenVinoRunner(model, options)
