"""The TensorRT runner's own logic, on stand-ins held to the real libraries' names.

This says nothing about a GPU: test_devices.py does, where there is one.
"""

import ctypes
import gc
from types import SimpleNamespace

import numpy as np
import tensorrt_rtx as trt
from cuda.bindings import runtime as cudart

from detc.runtime.runners import tensorrt as runner
from detc.runtime.stored import StoredModel
from support.cases import shared
from support.pictures import picture

TYPES = {"uint8": trt.uint8, "int32": trt.int32, "float32": trt.float32}


class Device:
    """Memory on the host, and a stream that either runs its work or captures it."""

    def __init__(self):
        self.memory, self.captured, self.launches = {}, None, 0

    def __getattr__(self, name):
        real = getattr(cudart, name)
        if isinstance(real, type) or not callable(real):
            return real
        own = getattr(type(self), name.removeprefix("cuda"), lambda *_: 1)
        return lambda *arguments: (0, own(self, *arguments))

    def enqueue(self, work):
        return work() if self.captured is None else self.captured.append(work)

    def Malloc(self, size):
        buffer = ctypes.create_string_buffer(size)
        self.memory[ctypes.addressof(buffer)] = buffer
        return ctypes.addressof(buffer)

    def Free(self, address):
        del self.memory[address]

    MallocHost, FreeHost = Malloc, Free

    def MemcpyAsync(self, target, source, size, kind, stream):
        self.enqueue(lambda: ctypes.memmove(target, source, size))

    def StreamBeginCapture(self, stream, mode):
        self.captured = []

    def StreamEndCapture(self, stream):
        graph, self.captured = self.captured, None
        return graph

    def GraphInstantiate(self, graph, flags):
        return graph

    def GraphLaunch(self, graph, stream):
        self.launches += 1
        for work in graph:
            work()


def like(real, **members):
    assert all(hasattr(real, name) for name in members)
    return SimpleNamespace(**members)


def engine_for(case, device):
    about, addresses = case.stored.metadata, {}
    tensors = {tensor.name: tensor for tensor in (*about.input_tensors, *about.output_tensors)}

    def view(name):
        return np.frombuffer(device.memory[addresses[name]], tensors[name].dtype).reshape(
            tensors[name].shape
        )

    def execute():
        for name, result in case.run({"images": view("images")}).items():
            view(name)[:] = result

    context = like(
        trt.IExecutionContext,
        set_tensor_address=addresses.__setitem__,
        execute_async_v3=lambda stream: device.enqueue(execute) or True,
    )
    return like(
        trt.ICudaEngine,
        num_io_tensors=len(tensors),
        create_execution_context=lambda: context,
        get_tensor_name=list(tensors).__getitem__,
        get_tensor_mode=lambda name: (
            trt.TensorIOMode.INPUT if name == "images" else trt.TensorIOMode.OUTPUT
        ),
        get_tensor_dtype=lambda name: TYPES[tensors[name].dtype],
        get_tensor_shape=lambda name: trt.Dims(tensors[name].shape),
    )


def test_one_graph_is_replayed_on_buffers_that_are_allocated_once(monkeypatch):
    case, device = shared("ssd"), Device()
    runtime = like(trt.Runtime, deserialize_cuda_engine=lambda plan: engine_for(case, device))
    monkeypatch.setattr(trt, "Runtime", lambda logger: runtime)
    monkeypatch.setattr(
        runner, "require", {"tensorrt_rtx": trt, "cuda.bindings.runtime": device}.get
    )
    engine = runner.EngineRunner(
        StoredModel(b"", case.stored.metadata, "tensorrt_rtx"), "tensorrt_rtx"
    )
    buffers = set(device.memory)
    for seed in range(2):
        feeds = {"images": picture(seed)[None]}
        np.testing.assert_equal(engine.run(feeds), case.run(feeds))
    assert (set(device.memory), device.launches) == (buffers, 2)
    del engine
    gc.collect()
    assert not device.memory
