"""Times detc against eager torchvision and torch's own export, interleaved in one run.

python tests/benchmarks/speed.py SPEC PHOTO [--target T]... [--set KEY=VALUE]... [--calibration DIR]

Each contender goes from the photo's pixels to final results. With `--target cuda`, all use the GPU.
"""

import argparse
import io
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime import quantization
from PIL import Image

from detc.compiler.driver.job import Job
from detc.runtime import Detector


def compile_apart(spec, output, overrides):
    """In a process of its own, so that imports and peak memory count."""
    settings = [word for override in overrides for word in ("--set", override)]
    command = [sys.executable, "-c", "from detc.compiler.cli import main; main()", "compile", spec]
    start = time.perf_counter()
    subprocess.run([*command, "-o", output, *settings], check=True, capture_output=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"compiled {output.stem} in {time.perf_counter() - start:.1f} s, at most {peak:.1f} GB")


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


def rivals(model, pixels, batch, *, gpu, int8):
    provider = "CUDAExecutionProvider" if gpu else "CPUExecutionProvider"

    def planes():
        return [pixels.transpose(2, 0, 1) / np.float32(255) for _ in range(batch)]

    pictures = list(map(torch.from_numpy, planes()))
    inputs = layer_inputs(model, pictures)
    stock = runnable(exported(model, (pictures,)), provider)
    layers, arrays = exported(Layers(model).eval(), inputs), [tensor.numpy() for tensor in inputs]
    model.eval().to(device := "cuda" if gpu else "cpu")

    @torch.inference_mode()
    def eager():
        return model([torch.from_numpy(p).to(device) for p in planes()])[0]["scores"].cpu()

    found = {"eager torchvision": eager, "stock export": lambda: stock(*planes())}
    found["learned layers alone"] = partial(runnable(layers, provider), *arrays)
    if int8:
        found["the same, all in int8"] = partial(
            runnable(all_in_int8(layers, arrays), provider), *arrays
        )
    return found


def interleave(contenders, rounds):
    times = {name: [] for name in contenders}
    for _ in range(2 + rounds):
        for name, run in contenders.items():
            time.sleep(0.3)  # lets the last contender's threads stop spinning
            laps, end = [], time.perf_counter() + 0.3
            while (start := time.perf_counter()) < end:
                run()
                laps.append(time.perf_counter() - start)
            times[name].append(statistics.median(laps))
    return {name: statistics.median(seconds[2:]) for name, seconds in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec", type=Path)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--target", action="append", dest="targets")
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    parser.add_argument("--calibration", type=Path, help="also time the last target in int8")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    pixels = np.array(Image.open(args.photo).convert("RGB"))
    overrides = [
        f"input.height={pixels.shape[0]}",
        f"input.width={pixels.shape[1]}",
        *args.overrides,
    ]
    targets = args.targets or ["portable", "onnxruntime"]
    variants = {target: [f"export.target={target}"] for target in targets}
    if args.calibration:
        settings = ["export.precision=int8", f"export.calibration={args.calibration}"]
        variants[f"{targets[-1]} int8"] = variants[targets[-1]] + settings
    translation = Job(args.spec, overrides=overrides).translation
    batch, gpu, ours = translation.program.input.batch, "cuda" in targets, {}
    with tempfile.TemporaryDirectory() as folder:
        for name, settings in variants.items():
            compile_apart(args.spec, path := Path(folder, f"{name}.onnx"), overrides + settings)
            detector = Detector(path, backend="cuda" if gpu else None)
            ours[f"detc, {name}"] = lambda run=detector: run([pixels] * batch)

    model, int8 = translation.reference.model, bool(args.calibration)
    theirs = rivals(model, pixels, batch, gpu=gpu, int8=int8)
    medians = interleave(theirs | ours, args.rounds)
    for name, seconds in medians.items():
        eager, stock = (medians[rival] / seconds for rival in ("eager torchvision", "stock export"))
        print(f"{name:24}{seconds * 1000:9.1f} ms{eager:6.2f}x eager{stock:6.2f}x stock")


if __name__ == "__main__":
    main()
