"""Every family that `init` knows has a network and a pipeline, which a wrong spec fails."""

import re

import pytest

from detc.compiler.search.heads.families import families
from detc.compiler.spec.reading import parse_spec, read_source
from support.cases import ROOT
from support.families import FAMILIES, network_of
from support.pictures import picture
from support.published import Host, case_for
from support.publishers import PUBLISHERS
from support.standins import FRAME

pytestmark = pytest.mark.filterwarnings("ignore::detc.runtime.DetcWarning")

PICTURES = [picture(seed, *FRAME) for seed in (0, 1)]
KNOWN = {family.name: family for family in families()}
# test_rotated.py holds these to Ultralytics' own predictor.
ROTATED = {"yolo11_obb", "yolo26_obb"}


def against_its_authors(name, *settings):
    family, (_, pipeline) = KNOWN[name], FAMILIES[name]
    inputs, outputs = (tuple(t.name for t in each) for each in (family.inputs, family.outputs))
    file = network_of(name, inputs, outputs)
    case, host = case_for(name, file, FRAME, "export.target=onnxruntime", *settings), Host(file)
    return case.verify(PICTURES, reference=lambda rgb: pipeline(host, rgb))


def test_no_family_is_left_out():
    assert KNOWN.keys() <= {*PUBLISHERS, *FAMILIES, *ROTATED}


def test_the_index_names_every_spec():
    folder = ROOT / "specs"
    named = re.findall(r"\]\(([\w/]+\.det)\)", (folder / "README.md").read_text())
    assert sorted(folder / name for name in named) == sorted(folder.rglob("*.det"))


def test_a_spec_may_extend_a_family_by_its_former_path(tmp_path):
    (spec := tmp_path / "mine.det").write_text(f'extend "{ROOT.as_posix()}/specs/yolox.det"')
    assert parse_spec(read_source(spec), rules=lambda _: ()).settings.model.color == "bgr"


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_matches_its_authors_pipeline(name):
    report = against_its_authors(name)
    assert report.verdict == "verified", report
    assert report.own_code.matched == report.own_code.detections == report.detections >= 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "slip"),
    [
        ("yolov5_raw", "head.boxes.size=0*anchor*wh"),
        ("yolov8_raw", "head.boxes.top_left=(cell-lt)*stride"),
        ("nanodet_plus", "head.boxes.bottom_right=0*rb"),
        ("yolo26_pose", "head.keypoints.order=yx"),
        ("yolov5_seg", "postprocess.restore.scale=actual"),
        ("optimum_detr", "head.scores.background=first"),
    ],
)
def test_a_slip_in_its_spec_fails(name, slip):
    assert against_its_authors(name, slip).reasons[0].startswith("the spec does not describe")
