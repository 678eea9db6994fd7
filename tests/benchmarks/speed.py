"""Times detc's models against eager torchvision, interleaved in one run.

python tests/benchmarks/speed.py ARCHITECTURE CHECKPOINT PHOTO [--set KEY=VALUE]...
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from detc.compiler.api import Job
from detc.runtime import Detector


def compile_apart(spec, output, overrides):
    """In a process of its own, so that imports and peak memory count."""
    settings = [word for override in overrides for word in ("--set", override)]
    command = [Path(sys.executable).with_name("detc"), "compile", spec, "-o", output, *settings]
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"compiled {output.stem} in {time.perf_counter() - start:.1f} s, at most {peak:.1f} GB")


def interleave(contenders, rounds):
    times = {name: [] for name in contenders}
    for _ in range(2 + rounds):
        for name, run in contenders.items():
            time.sleep(0.2)  # lets the last contender's threads stop spinning
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[2:]) for name, seconds in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()

    pixels = np.array(Image.open(args.photo).convert("RGB"))
    contenders = {}
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, "model.det")
        spec.write_text(
            f'model {{ architecture = {args.architecture} weights = "{args.checkpoint.resolve()}"}}'
            f"input {{ height = {pixels.shape[0]} width = {pixels.shape[1]} }}"
        )
        for target in ("portable", "onnxruntime"):
            path = Path(folder, f"{target}.onnx")
            compile_apart(spec, path, [*args.overrides, f"export.target={target}"])
            contenders[f"detc, {target}"] = lambda detector=Detector(path): detector([pixels])  # noqa: B008
        model = Job(spec).plan().model

    @torch.inference_mode()
    def eager():
        return model([torch.from_numpy(pixels).permute(2, 0, 1) / 255])

    medians = interleave({"eager torchvision": eager} | contenders, args.rounds)
    for name, seconds in medians.items():
        print(f"{name:20} {seconds * 1000:8.1f} ms {medians['eager torchvision'] / seconds:6.2f}x")


if __name__ == "__main__":
    main()
