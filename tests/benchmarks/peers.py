"""What people run without detc, each from a picture's pixels to its final results."""

import io
import os
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime import quantization

from detc.compiler.frontends.transformers.loading import load
from detc.compiler.reference.torchvision.held import Held
from detc.compiler.spec import resources

EAGER, STOCK, LAYERS = "eager", "stock export", "its learned layers alone"


def peers(translation, pixels, *, gpu=False, int8=False):
    """By name. Each runs a batch of the spec's size."""
    model, batch = translation.spec.settings.model, [pixels] * translation.program.input.batch
    device, provider = ("cuda", "CUDAExecutionProvider") if gpu else ("cpu", "CPUExecutionProvider")
    if model.transformers:
        return _of_transformers(translation, batch, device, provider)
    if model.onnx:
        return _of_ultralytics(translation, batch, device, provider)
    return _of_torchvision(translation, batch, device, provider, int8)


def _of_torchvision(translation, batch, device, provider, int8):
    reference = translation.reference
    model = reference.configured(Held(reference.detector)).detector

    def planes():
        return [pixels.transpose(2, 0, 1) / np.float32(255) for pixels in batch]

    pictures = list(map(torch.from_numpy, planes()))
    inputs = layer_inputs(model, pictures)
    stock = runnable(exported(model, (pictures,)), provider)
    layers, arrays = exported(Layers(model).eval(), inputs), [tensor.numpy() for tensor in inputs]
    model.eval().to(device)

    @torch.inference_mode()
    def eager():
        return model([torch.from_numpy(p).to(device) for p in planes()])[0]["scores"].cpu()

    found = {EAGER: eager, STOCK: lambda: stock(*planes())}
    found[LAYERS] = partial(runnable(layers, provider), *arrays)
    if int8:
        narrow = runnable(all_in_int8(layers, arrays), provider)
        found["the same, all in int8"] = partial(narrow, *arrays)
    return found


def _of_transformers(translation, batch, device, provider):
    loaded, sizes = load(translation.spec, None), [pixels.shape[:2] for pixels in batch]
    finish = partial(loaded.processor.post_process_object_detection, target_sizes=sizes)

    def prepared():
        return loaded.processor(batch, return_tensors="pt")["pixel_values"]

    network = runnable(exported(LogitsAndBoxes(loaded.model).eval(), (prepared(),)), provider)
    model = loaded.model.to(device)

    def stock():
        logits, boxes = map(torch.from_numpy, network(prepared().numpy()))
        return finish(SimpleNamespace(logits=logits, pred_boxes=boxes))

    @torch.inference_mode()
    def eager():
        return finish(model(prepared().to(device)))[0]["scores"].cpu()

    return {EAGER: eager, STOCK: stock, LAYERS: partial(network, prepared().numpy())}


def _of_ultralytics(translation, batch, device, provider):
    """Its predictor on the same ONNX file stands for the stock export."""
    os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
    os.environ.setdefault("YOLO_CONFIG_DIR", tempfile.mkdtemp())
    import ultralytics  # it reads those as it loads

    path, canvas = resources.onnx_file(translation.spec), translation.program.geometry.canvas
    frames = [np.ascontiguousarray(pixels[..., ::-1]) for pixels in batch]
    predict = partial(ultralytics.YOLO(path).predict, imgsz=canvas, device=device, verbose=False)
    network, grey = runnable(onnx.load(path), provider), np.full((1, 3, *canvas), 0.5, np.float32)
    return {
        STOCK: lambda: list(map(predict, frames)),
        LAYERS: lambda: [network(grey) for _ in frames],
    }


class LogitsAndBoxes(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, canvas):
        outputs = self.model(canvas)
        return outputs.logits, outputs.pred_boxes


def exported(module, inputs):
    """The tracing exporter, since the default one fails on every detector."""
    torch.onnx.export(module, inputs, file := io.BytesIO(), dynamo=False, opset_version=17)
    return onnx.load_from_string(file.getvalue())


def all_in_int8(model, arrays):
    """With no care for accuracy: about the most that int8 kernels can gain on this CPU."""
    reader = mock.Mock(quantization.CalibrationDataReader)
    feeds = {tensor.name: array for tensor, array in zip(model.graph.input, arrays, strict=True)}
    reader.get_next.side_effect = [feeds, None]
    with tempfile.TemporaryDirectory() as folder:
        # Folds BatchNorm into the convolutions.
        quantization.quant_pre_process(
            model, path := Path(folder, "layers.onnx"), skip_symbolic_shape=True
        )
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            path, path, reader, activation_type=unsigned, reduce_range=True
        )
        return onnx.load(path)


def runnable(model, provider):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, [provider])
    if provider not in session.get_providers():
        raise SystemExit(f"{provider} did not start: the peers need onnxruntime-gpu")
    names = [tensor.name for tensor in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


class Layers(torch.nn.Module):
    """The backbone and heads alone, on as many boxes as torchvision gave them."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, canvas, *pooled):
        features = list(self.model.backbone(canvas).values())
        if (heads := getattr(self.model, "roi_heads", None)) is None:
            return self.model.head(features)
        results = [self.model.rpn.head(features), heads.box_predictor(heads.box_head(pooled[0]))]
        extra = "mask" if heads.has_mask() else "keypoint"
        for boxes in pooled[1:]:
            results.append(
                getattr(heads, f"{extra}_predictor")(getattr(heads, f"{extra}_head")(boxes))
            )
        return results


def layer_inputs(model, pictures):
    inputs = []
    starts = ("backbone", "roi_heads.box_head", "roi_heads.mask_head", "roi_heads.keypoint_head")
    modules = [module for name, module in model.named_modules() if name in starts]
    hooks = [m.register_forward_pre_hook(lambda _, given: inputs.append(given[0])) for m in modules]
    with torch.no_grad():
        model(pictures)
    for hook in hooks:
        hook.remove()
    return tuple(inputs)
