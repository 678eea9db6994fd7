"""Runs a model's network part on ncnn, and compares the detections with the whole model's.

usage: other_toolchain.py MODEL.onnx PHOTOS

MODEL is compiled for `portable`, in fp32. It needs `pip install ncnn pnnx`.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import ncnn
import numpy as np
import onnx

from detc.runtime.model.stored import read_model
from detc.runtime.pictures.inputs import fit_picture, pack
from detc.runtime.pictures.loading import load_picture
from detc.runtime.runners import open_runner
from detc.runtime.runners.npu.chain import Chain
from detc.runtime.runners.options import Options


def on_ncnn(network, folder):
    (folder / "network.onnx").write_bytes(network)
    command = [Path(sys.executable).with_name("pnnx"), "network.onnx", "fp16=0"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    net = ncnn.Net()
    net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = False
    net.load_param(str(folder / "network.ncnn.param"))
    net.load_model(str(folder / "network.ncnn.bin"))
    names = [port.name for port in onnx.load_from_string(network).graph.output]

    def run(feeds):
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(feeds["canvas"][0]).clone())
            results = (np.array(extractor.extract(f"out{n}")[1]) for n in range(len(names)))
            return {name: result[None] for name, result in zip(names, results, strict=True)}

    return run


if __name__ == "__main__":
    model, found, same, largest = read_model(sys.argv[1]), 0, 0, 0.0
    parts, frame = model.parts(), model.metadata.input
    with tempfile.TemporaryDirectory() as folder:
        chain = Chain(parts, on_ncnn(parts.network, Path(folder)), Options())
    whole = open_runner(model)
    for path in sorted(Path(sys.argv[2]).glob("*.jpg")):
        feeds = pack([fit_picture(load_picture(path, 3), frame, "letterbox")], frame)
        ours, theirs = chain.run(feeds), whole.run(feeds)
        count = theirs["num_detections"].item()
        assert ours["num_detections"].item() == count, path
        found += count
        same += (ours["detection_classes"] == theirs["detection_classes"])[0, :count].sum()
        largest = max(largest, abs(ours["detection_boxes"] - theirs["detection_boxes"]).max())
    print(f"ncnn gives {same} of {found} detections, within {largest:.2g} px")
