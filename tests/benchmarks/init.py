"""`detc init` on published ONNX files: how much of each publisher's answer its draft finds.

usage: init.py FILES PHOTOS [--pages DIR] [--plates DIR] [--reference] [--hide own|all] [NAME ...]

FILES holds each as NAME.onnx. The layout models are tried on the pages, and retinaplate on the
plates. Every tensor and node is renamed, the metadata is stripped, and no config lies beside the
file. `--hide` takes away the file's own families, or all of them. Only the draft's threshold is
changed, to the publisher's, and each picture is run at its own size.
"""

import argparse
import re
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from pathlib import Path

import onnx

sys.path.insert(0, str(Path(__file__).parents[1]))

from detc.compiler.driver.job import Job
from detc.compiler.search.heads import families
from detc.compiler.spec.reading import parse_spec, read_source
from detc.runtime.pictures.loading import load_picture
from detc.runtime.results.boxes import Upright
from support.cases import shipped
from support.commands import detc
from support.published import Host, anonymous
from support.publishers import PUBLISHERS

PICTURES = {"yolov8_doclaynet": "pages", "pp_layout": "pages", "retinaplate": "plates"}
# Every family of the same architecture, and not only the one that was written from the file.
OWN_FAMILIES = {
    "ultraface|hagrid_hand": "ultraface",
    "yolox": "yolox",
    "yolov8|yolo11": "yolo11|yolo26|yolov8|yolov9|deepstream_yolo",
    "yolov5|v5lite": "yolov5|yolov7",
    "deimv2": "deimv2|authors_rtdetr",
    "blaze": "blazeface",
    "retina": "retinaface",
    "yunet": "yunet",
    "nanodet": "nanodet",
}
REFERENCE = """
from support.published import Host
from support.publishers import PUBLISHERS

host = Host({file!r})


def predict(rgb):
    return PUBLISHERS[{name!r}](host, rgb, True)[:3]
"""


def found_by(draft, name, file, pictures):
    """How many of the publisher's detections, how many there are, and how many the draft gives."""
    published = parse_spec(read_source(shipped(name)), rules=lambda _: ())
    threshold = f"postprocess.threshold={published.settings.postprocess.threshold.score}"
    by_size, host, found, total, given = defaultdict(list), Host(file), 0, 0, 0
    for pixels in pictures:
        by_size[pixels.shape[:2]].append(pixels)
    for (height, width), own in by_size.items():
        sizes = [f"input.height={height}", f"input.width={width}"]
        reference = Job(draft, None, [threshold, *sizes]).translation.reference
        for pixels in own:
            ours, theirs = reference.run(pixels).rows, PUBLISHERS[name](host, pixels, True)
            inside = [
                Upright(b).clipped((width, height)) for b in (theirs.boxes, ours.boxes.bounds)
            ]
            same = (inside[0].overlap(inside[1]) >= 0.8) & (theirs.labels[:, None] == ours.labels)
            found, total = found + same.any(1).sum(), total + len(same)
            given += len(ours)
    return found, total, given


def without_its_families(name, hide, every=families.shipped()):  # noqa: B008
    own = next((kin for files, kin in OWN_FAMILIES.items() if re.search(files, name)), name)
    hidden = {"own": own, "all": "", None: "$"}[hide]
    return [family for family in every if not re.match(hidden, family.name)]


def row(name, options, scratch):
    file, draft = (options.files / f"{name}.onnx").resolve(), options.drafts / f"{name}.det"
    folder = getattr(options, PICTURES.get(name, "photos")) or options.photos
    onnx.save(anonymous(onnx.load(file)), given := scratch / f"{name}.onnx")
    more = ["--force"]
    if options.reference:
        (code := scratch / f"{name}.py").write_text(REFERENCE.format(file=str(file), name=name))
        more += ["--reference", f"{code}:predict"]
    families.shipped = lambda: without_its_families(name, options.hide)
    start = time.perf_counter()
    result = detc("init", given, "-o", draft, "--images", folder, *more, status=None)
    seconds = time.perf_counter() - start
    print(result.out if result.status == 0 else result.err[-2000:], file=sys.stderr)
    if result.status:
        return f"| {name} | no draft | | | {seconds:.0f} |"
    paths = sorted(path for path in folder.iterdir() if path.suffix in (".jpg", ".png"))
    found, total, given = found_by(draft, name, file, [load_picture(path, 3) for path in paths])
    return (
        f"| {name} | {found} of {total} | {found / max(total, 1):.0%} | {given} | {seconds:.0f} |"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("files", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--pages", type=Path)
    parser.add_argument("--plates", type=Path)
    parser.add_argument("--reference", action="store_true")
    parser.add_argument("--hide", choices=["own", "all"])
    parser.add_argument("--drafts", type=Path, help="A folder to keep them in.")
    options = parser.parse_intermixed_args()
    print("| file | found | share | the draft gives | seconds |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        options.drafts = options.drafts or Path(scratch)
        for name in options.names or PUBLISHERS:
            print(row(name, options, Path(scratch)), flush=True)
