"""Faults planted in the compiler. `verify` must catch each, and name the stage that it is in."""

import copy
import dataclasses
import pkgutil

import numpy as np
import onnx_ir as ir
import pytest
import torch
from torchvision.ops import box_iou

from detc.compiler import verify
from detc.compiler.frontends.described.feeding import FurtherInputs
from detc.compiler.graph import FLOAT
from detc.compiler.ops.nms import Rivals
from detc.compiler.ops.select import keep_where
from detc.compiler.spec.resolved import Selection
from detc.compiler.verification.compiled import staleness
from detc.runtime.pictures import formats
from support.cases import DEMO_PICTURES, Case, shared
from support.detrs import detr
from support.pictures import picture
from support.published import case_for
from support.standins import FRAME, standin

pytestmark = pytest.mark.slow


def patch(place, change):
    """`change(original, *arguments)` stands in for a function, during the compile alone."""

    def plant(monkeypatch, case):
        path, _, name = f"detc.compiler.{place}".rpartition(".")
        original = getattr(module := pkgutil.resolve_name(path), name)
        monkeypatch.setattr(module, name, lambda *a, **k: change(original, *a, **k))
        return case

    return plant


def result(place, change):
    return patch(place, lambda original, op, *a, **k: change(op, original(op, *a, **k)))


def setting(*settings):
    return lambda _, case: Case(case.model, *case.settings, *settings)


def edit(change):
    def plant(_, case):
        change(model := copy.deepcopy(case.model))
        return Case(model, *case.settings)

    return plant


def nudge(name):
    return edit(lambda model: model.get_parameter(name).data.view(-1)[0].add_(0.02))


def pooler(**changes):
    def change(original, *arguments):
        found = original(*arguments)
        return dataclasses.replace(found, **{k: f(getattr(found, k)) for k, f in changes.items()})

    return patch("frontends.torchvision.families.poolers.describe", change)


def shifted(op, pictures):
    return (pictures + op.Concat(pictures[:, :, 1:], pictures[:, :, -1:], axis=2)) * 0.5


def drop_second(op, kept):
    rows = op.constant([0, *range(2, kept.rows.shape[1]), 1])
    scores = keep_where(
        op, op.constant(np.arange(rows.size)) < rows.size - 1, op.Gather(kept.scores, rows, axis=1)
    )
    return dataclasses.replace(kept, rows=op.Gather(kept.rows, rows, axis=1), scores=scores)


def relabel(original, op, layout, found):
    return original(op, layout, dataclasses.replace(found, classes=found.classes - 1))


def uncrop(original, op, layout, found):
    boxes = found.boxes.shifted((-1, 0))
    return original(op, layout, dataclasses.replace(found, boxes=boxes))


MASK, PASTED, CROPPED = (
    ["mask"],
    ["mask", "postprocess.masks=image"],
    ["mask", "preprocess.crop.left=1"],
)
FAULTS = {
    "input": {
        "swapped channels": (
            MASK,
            result("ops.image.convert", lambda op, x: op.Gather(x, [2, 1, 0], axis=3)),
        ),
        "a half-pixel shift": (MASK, result("ops.image.resize", shifted)),
        "white at 256": (
            MASK,
            result("ops.image.convert", lambda op, x: x.to(FLOAT) * (255 / 256)),
        ),
        "a wrong mean": (["ssd"], setting("preprocess.normalize.mean=[0.48,0.456,0.406]")),
        "a resize one pixel short": (
            MASK,
            setting("preprocess.resize.height=90", "preprocess.resize.width=119"),
        ),
        "a wrong padding": (MASK, setting("preprocess.pad.multiple=8")),
    },
    "features": {
        "a wrong eps": (MASK, setting("model.norm_eps=1e-3")),
        "one wrong weight": (["retina"], nudge("backbone.first.0.weight")),
    },
    "proposals": {
        "wrong anchors": (MASK, setting("model.anchors.sizes=[[16],[42]]")),
        "a wrong proposal IoU": (MASK, setting("proposals.nms.iou=0.6")),
        "a wrong top": (MASK, setting("proposals.top=20")),
        "unclipped proposals": (
            MASK,
            patch("ops.boxes.Upright.clipped", lambda f, boxes, op, size: boxes),
        ),
    },
    "pooled features": {
        "a wrong level": (MASK, pooler(areas=lambda areas: tuple(4 * a for a in areas))),
        "a wrong scale": (MASK, pooler(scales=lambda scales: tuple(1.01 * s for s in scales))),
        "one sample a bin": (MASK, pooler(samples=lambda _: 1)),
    },
    "head": {
        "a wrong class bias": (MASK, nudge("roi_heads.box_predictor.cls_score.bias")),
        "a wrong dense offset": (
            ["retina"],
            edit(lambda m: m.head.regression_head.bbox_reg.bias.data.add_(0.01)),
        ),
    },
    "nms": {
        "a wrong IoU": (MASK, setting("postprocess.nms.iou=0.3")),
        "a wrong threshold": (["fcos"], setting("postprocess.threshold=0.45")),
        "classes ignored": (
            ["ssd"],
            patch(
                "lowering.detect.nms",
                lambda f, op, rivals, *a, **k: f(op, Rivals(rivals.boxes, None), *a, **k),
            ),
        ),
        "a dropped detection": (MASK, result("lowering.detect.nms", drop_second)),
        "wrong box weights": (
            MASK,
            edit(lambda m: setattr(m.roi_heads.box_coder, "weights", (10, 10, 5, 5.2))),
        ),
    },
    "outputs": {
        "a box scale off by 0.4%": (
            MASK,
            patch("ops.boxes.Upright.scaled", lambda f, boxes, op, by: f(boxes, op, by * 1.004)),
        ),
        "a forgotten crop": (CROPPED, patch("lowering.outputs._rows", uncrop)),
        "labels off by one": (MASK, patch("lowering.outputs._rows", relabel)),
    },
    "masks": {
        "another class's mask": (
            MASK,
            patch(
                "lowering.instances.class_logits",
                lambda f, op, x, classes, *rest: f(op, x, classes * 0, *rest),
            ),
        ),
        "transposed masks": (
            MASK,
            result("lowering.instances.class_logits", lambda op, x: x.transpose(0, 2, 1)),
        ),
        "pasted a pixel off": (
            PASTED,
            patch(
                "lowering.outputs.paste_masks",
                lambda f, op, masks, boxes, *a, **k: f(op, masks, boxes + 1, *a, **k),
            ),
        ),
    },
    "keypoints": {
        "corners for centres": (
            ["keypoint"],
            result(
                "lowering.instances.find_keypoints", lambda op, found: (found[0] - 0.5, found[1])
            ),
        ),
    },
}


def compile_with(monkeypatch, base, plant, *settings):
    with monkeypatch.context() as scope:
        faulty = plant(scope, Case(*base, *settings))
        assert faulty.compiled
    return faulty


def verify_with(monkeypatch, base, faulty, *settings):
    """A fault of the compiler leaves no trace in the metadata, so only the pictures can tell."""
    monkeypatch.setattr(staleness, "differences", lambda *_: [])
    sound = Case(*base, *settings)
    options = {"compiled": faulty.compiled, "images": PICTURES}
    return verify(sound.spec, sound.model, overrides=sound.settings, **options)


EVERY_FAULT = [(stage, name) for stage in FAULTS for name in FAULTS[stage]]
PICTURES = [picture(0), picture(1)]


@pytest.mark.parametrize(("stage", "name"), EVERY_FAULT)
def test_a_planted_fault_is_caught_and_placed(stage, name, monkeypatch):
    base, plant = FAULTS[stage][name]
    report = verify_with(monkeypatch, base, compile_with(monkeypatch, base, plant))
    assert report.verdict == "failed", report
    assert report.divergence.stage == stage, report


def share_ruined(sound, faulty):
    """Of the confident detections: those with no box of their class at an IoU of 0.5."""
    kept = []
    for theirs, ours in zip(sound.detector(PICTURES), faulty.detector(PICTURES), strict=True):
        overlap = box_iou(torch.tensor(theirs.boxes), torch.tensor(ours.boxes)).numpy()
        found = ((overlap >= 0.5) & (theirs.labels[:, None] == ours.labels)).any(axis=1)
        kept += found[theirs.scores >= theirs.scores.max() / 2].tolist()
    return 1 - np.mean(kept)


BELOW_FP32 = {
    "fp16": ["export.precision=fp16"],
    "int8": ["export.precision=int8", f"export.calibration={DEMO_PICTURES}"],
}
GROSS = ("swapped channels", "a wrong level", "transposed masks")


@pytest.mark.parametrize("precision", BELOW_FP32)
@pytest.mark.parametrize(("stage", "name"), EVERY_FAULT)
@pytest.mark.wide(keep=f".*({'|'.join(GROSS)})-fp16|.*labels off by one.*")
def test_below_fp32_no_fault_that_ruins_detections_passes(stage, name, precision, monkeypatch):
    (base, plant), settings = FAULTS[stage][name], BELOW_FP32[precision]
    faulty = compile_with(monkeypatch, base, plant, *settings)
    report, ruined = (
        verify_with(monkeypatch, base, faulty, *settings),
        share_ruined(shared(*base), faulty),
    )
    assert not report or ruined <= report.mismatch_tolerance, report
    assert report.verdict == "failed" or ruined < 0.4, report
    if name in GROSS and precision == "fp16":
        assert report.verdict == "failed" and report.divergence.stage == stage, report


def changing(place, **changes):
    """A frontend's function gives a record with these fields changed."""

    def change(original, *arguments, **keywords):
        found = original(*arguments, **keywords)
        return dataclasses.replace(found, **{k: f(getattr(found, k)) for k, f in changes.items()})

    return patch(place, change)


def turned_levels(levels):
    return tuple(dataclasses.replace(level, cells=level.cells[::-1]) for level in levels)


def rolled(columns):
    return dataclasses.replace(columns, parts=(*columns.parts[1:], columns.parts[0]))


SHORT = patch("program.sizes._scaled", lambda f, *a: (f(*a)[0] - 6, f(*a)[1]))
GRID = "frontends.described.translation.grid_of"
IN_OTHER_FRONTENDS = {
    "height for width in fractions": ("ultraface", "nms", changing(GRID, canvas=lambda c: c[::-1])),
    "height for width in a grid": ("ultraface_raw", "nms", changing(GRID, levels=turned_levels)),
    "a resize 6 px short": ("yolox_person", "input", SHORT),
    "a pad a pixel off": (
        "nanodet",
        "input",
        changing("frontends.building.geometry.geometry_of", offset=lambda at: (at[0] + 1, at[1])),
    ),
    "the wrong pad undone": (
        "yolox_person",
        "outputs",
        changing("frontends.building.assembly.nominal", offset=lambda _: (0.5, 0)),
    ),
    "y for x": (
        "blazeface",
        "nms",
        changing("frontends.described.codes.box_formulas", y_first=lambda _: True),
    ),
    "levels out of order": (
        "nanodet",
        "nms",
        changing("frontends.described.heads._read_columns", boxes=rolled),
    ),
    "a forgotten score formula": (
        "fastestdet",
        "nms",
        changing("frontends.described.heads._read_columns", score=lambda _: None),
    ),
    "y for x in keypoints": (
        "blazeface_e2e",
        "keypoints",
        changing("frontends.described.codes.point_formula", y_first=lambda _: True),
    ),
    "height for width in a DETR": (
        "detr",
        "nms",
        changing("frontends.transformers.translation.Grid", canvas=lambda c: c[::-1]),
    ),
    "a DETR's resize a pixel short": (
        "detr",
        "input",
        patch("program.sizes.Scale._as_detr", lambda f, *a: (f(*a)[0], f(*a)[1] - 1)),
    ),
    "a DETR's background first": (
        "detr",
        "nms",
        changing("frontends.transformers.translation.Scores", background=lambda _: "first"),
    ),
}


@pytest.mark.parametrize("name", IN_OTHER_FRONTENDS)
def test_a_fault_in_a_frontend_is_not_shared_by_its_reference(name, monkeypatch):
    """It stays planted while the reference is built and run."""
    family, stage, plant = IN_OTHER_FRONTENDS[name]
    if family == "detr":
        case = Case(None, text=detr(family).spec.read_text())
    else:
        case = case_for(family, standin(family), FRAME)
    report = plant(monkeypatch, case).verify()
    assert report.verdict == "failed", report
    assert report.divergence.stage == stage, report


def with_a_wrong_iou(monkeypatch):
    read = Selection.of.__func__

    def misread(kind, spec):
        selection = read(kind, spec)
        return selection.model_copy(update={"nms": selection.nms.model_copy(update={"iou": 0.1})})

    monkeypatch.setattr(Selection, "of", classmethod(misread))


def with_halved_further_inputs(monkeypatch):
    array = FurtherInputs._array
    monkeypatch.setattr(FurtherInputs, "_array", lambda *arguments: array(*arguments) // 2)


def with_red_for_blue(monkeypatch):
    shares = formats._SHARES_OF_RED_AND_BLUE
    monkeypatch.setitem(shares, "bt709", shares["bt709"][::-1])


def with_the_input_as(**changes):
    """The graph and the metadata, and so the host's packing, all take this for the spec's."""
    return lambda monkeypatch: patch(
        "frontends.building.assembly.input_format",
        lambda read, spec: read(spec).model_copy(update=changes),
    )(monkeypatch, None)


def with_a_cut_that_scales(monkeypatch):
    def halving(cut, *arguments):
        model = cut(*arguments)
        weight = max(model.graph.initializers.values(), key=lambda value: value.const_value.size)
        weight.const_value = ir.tensor(weight.const_value.numpy() / 2)
        return model

    patch("frontends.described.graphs.cut", halving)(monkeypatch, None)


IN_709 = ["input.format=nv12", "input.matrix=bt709"]
IN_WHAT_BOTH_SIDES_NEED = {
    "a wrong IoU": ("yolox_person", [], with_a_wrong_iou),
    "a wrong IoU in a DETR": ("detr", ["postprocess.nms.iou=0.9"], with_a_wrong_iou),
    "a halved further input": ("deimv2", [], with_halved_further_inputs),
    "BT.709's red for its blue": ("yolox_person", IN_709, with_red_for_blue),
    "a forgotten matrix": ("yolox_person", IN_709, with_the_input_as(matrix="bt601")),
    "a forgotten order": ("yolox_person", ["input.color=bgr"], with_the_input_as(color="rgb")),
    "a cut that changes a weight": ("yolox_person", [], with_a_cut_that_scales),
}


@pytest.mark.parametrize("name", IN_WHAT_BOTH_SIDES_NEED)
def test_the_reference_reads_the_spec_and_the_file_by_itself(name, monkeypatch):
    family, settings, plant = IN_WHAT_BOTH_SIDES_NEED[name]

    def compiled_afresh():
        if family == "detr":
            return Case(None, *settings, text=detr(family).spec.read_text())
        return case_for(family, standin(family), (150, 204), *settings)

    compiled_afresh().matches()
    plant(monkeypatch)
    report = compiled_afresh().verify()
    assert report.verdict == "failed" and report.mismatches, report


def test_masks_that_the_compiler_drops_are_missed(monkeypatch):
    def without_masks(original, spec, *arguments):
        steps = spec.settings.postprocess
        off = steps.model_copy(update={"masks": steps.masks.model_copy(update={"off": True})})
        settings = spec.settings.model_copy(update={"postprocess": off})
        return original(dataclasses.replace(spec, settings=settings), *arguments)

    plant = patch("frontends.torchvision.translation._program", without_masks)
    report = plant(monkeypatch, Case("mask")).verify()
    assert report.verdict == "failed" and "only the reference gives masks" in str(report)
