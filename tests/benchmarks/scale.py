"""How time and memory grow with the batch, the pixels and the candidates.

python tests/benchmarks/scale.py SPEC PHOTO [--set KEY=VALUE]...

Each model runs in a process of its own. The spec needs a fixed input size.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from detc.compiler import compile
from detc.compiler.api import Job


def measure(spec, photo, overrides):
    with tempfile.TemporaryDirectory() as folder:
        compile(spec, overrides=overrides).save(path := Path(folder, "model.onnx"))
        command = [
            sys.executable,
            "-c",
            "from detc.compiler.cli import main; main()",
            "bench",
            path,
        ]
        done = subprocess.run(
            [*command, "--image", photo, "--runs", "9", "--json"], capture_output=True, check=True
        )
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec", type=Path)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    args = parser.parse_args()
    height, width = Job(args.spec, overrides=args.overrides).plan().geometry.extent

    def pixels(times):
        sides = {"height": height, "width": width}
        return [
            f"preprocess.resize.{name}={round(side * times**0.5)}" for name, side in sides.items()
        ]

    # With an IoU of 0 few boxes survive, so `limit` never lets NMS stop early.
    crowded = [
        "postprocess.threshold=off",
        "postprocess.top=30000",
        "postprocess.nms.iou=0",
        "postprocess.limit=1000",
    ]
    series = {
        "batch": {size: [f"input.batch={size}"] for size in (1, 4, 8)},
        "pixels": {times: pixels(times) for times in (1, 3, 10)},
        "candidates": {
            n: [*crowded, f"postprocess.nms.candidates={n}"] for n in (3000, 10_000, 30_000)
        },
    }
    for name, points in series.items():
        for size, settings in points.items():
            found = measure(args.spec, args.photo, args.overrides + settings)
            print(
                f"{name:11}{size:6}{found['median_ms']:9.1f} ms{found['peak_memory_mb']:7.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
