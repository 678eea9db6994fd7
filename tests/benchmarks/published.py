"""Published ONNX files, compiled from their specs, against their publishers' pipelines.

usage: published.py FILES PHOTOS [NAME ...]

FILES holds each as NAME.onnx, and NAME.det under specs/ is its spec. Each photo is resized to one
of two frames, by whether it is wide or tall.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1]))

from detc.compiler import testing
from support.published import Host, case_for, offsets
from support.publishers import PUBLISHERS

WIDE, TALL = (413, 620), (600, 437)


def frames(folder):
    found = {WIDE: [], TALL: []}
    for path in sorted([*folder.glob("*.jpg"), *folder.glob("*.png")]):
        photo = Image.open(path).convert("RGB")
        frame = WIDE if photo.width >= photo.height else TALL
        found[frame].append(np.array(photo.resize(frame[::-1])))
    return {frame: own for frame, own in found.items() if own}


def against(name, file, pictures, ours, *, quirks):
    host = Host(file, widened=not quirks)
    theirs = [PUBLISHERS[name](host, picture, quirks) for picture in pictures]
    pixels = np.concatenate([offsets(*pair)[0] for pair in zip(ours, theirs, strict=True)])
    total, extra = sum(len(own.scores) for own in theirs), sum(map(len, ours)) - len(pixels)
    return f"{len(pixels)} of {total}, {extra} more | {pixels.max(initial=0):.2g}"


def row(name, file, by_frame):
    pictures, ours, verdicts = [], [], set()
    for frame, own in by_frame.items():
        case = case_for(name, file, frame)
        testing.assert_static(case.compiled)
        pictures, ours = pictures + own, ours + case.detector(own)
        verdicts.add(
            case.verify(own, overrides=[*case.settings, "verify.description=tested"]).verdict
        )
    if case.stored.metadata.precision != "int8":
        testing.assert_builds(case.compiled, "tensorrt_rtx")
    both = [against(name, file, pictures, ours, quirks=quirks) for quirks in (False, True)]
    return f"| {name} | {' | '.join(both)} | {', '.join(sorted(verdicts))} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    files, photos, *names = sys.argv[1:]
    print("| spec | without quirks | px | as published | px | verify |\n|---|---|---|---|---|---|")
    for name in names or PUBLISHERS:
        print(row(name, Path(files, f"{name}.onnx").resolve(), frames(Path(photos))), flush=True)
