"""Each kind of transformers model against its own processor, `forward` and post-processing."""

import json
import re
import shutil
import warnings

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image
from transformers.utils.import_utils import is_env_variable_true

from detc.compiler import SpecError, testing
from detc.compiler.driver.job import Job
from detc.compiler.verification.compiled import staleness
from detc.compiler.verification.compiled.running import ModelUnderTest
from detc.runtime import DetcWarning
from support.cases import DEMO_PICTURES, Case
from support.commands import detc
from support.detrs import KINDS, NAMES, detr, saved
from support.peers import same_rows
from support.pictures import picture

pytestmark = pytest.mark.slow


def own_pipeline(kind, pixels):
    processor = transformers.AutoImageProcessor.from_pretrained(saved(kind))
    model = transformers.AutoModelForObjectDetection.from_pretrained(saved(kind))
    inputs = processor(pixels, return_tensors="pt")
    with torch.no_grad():
        outputs = model(inputs["pixel_values"]) if kind == "yolos" else model(**inputs)
    (found,) = processor.post_process_object_detection(outputs, target_sizes=[pixels.shape[:2]])
    return found["boxes"], found["scores"], found["labels"]


@pytest.mark.parametrize("kind", KINDS)
def test_matches_its_own_pipeline(kind):
    case = detr(kind)
    (found,) = case.detector([picture(0)])
    same_rows(found, *own_pipeline(kind, picture(0)))
    assert set(found.names) <= set(NAMES) and np.ptp(found.scores) > 0.05
    assert case.stored.metadata.fit == "stretch"  # grey bars would move its boxes
    case.matches()
    testing.assert_static(case.compiled)
    assert not {"GridSample", "CumSum"} & case.ops
    assert not {"Sin", "Cos"} & case.ops or kind == "rf_detr"  # it embeds each query's own box


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.wide(keep="detr-fp32|rt_detr-fp16")
def test_builds_in_tensorrt(kind, precision):
    settings = [] if precision == "fp32" else ["export.precision=fp16"]
    testing.assert_builds(detr(kind, *settings).compiled, "tensorrt_rtx")


@pytest.mark.parametrize("kind", ["rt_detr", "deformable"])  # whose first grid is a constant
def test_in_fp16_coordinates_and_norms_stay_in_fp32(kind):
    graph = detr(kind, "export.precision=fp16", "export.target=cuda").compiled.proto.graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}

    def types_of(op_type):
        return {types[node.output[0]] for node in graph.node if node.op_type == op_type}

    assert types_of("Conv") == {10}
    assert types_of("GridSample") == types_of("LayerNormalization") == types_of("TopK") - {7} == {1}
    grids = {node.input[1] for node in graph.node if node.op_type == "GridSample"}
    assert all(node.op_type != "Cast" for node in graph.node if node.output[0] in grids)


@pytest.mark.parametrize(
    "settings",
    [
        ["input.batch=2", "preprocess.crop.left=20", "postprocess.only=[dog,hen]"],
        ["export.target=onnxruntime", "postprocess.nms=0.1", "postprocess.restore.clip=true"],
        ["preprocess.normalize=off", "preprocess.resize.filter=opencv", "input.dtype=float32"],
        ["postprocess.threshold=[0.1,0.2,0.3,0.4]", "postprocess.top=9", "postprocess.limit=7"],
    ],
)
@pytest.mark.wide(keep="settings[13]")
def test_a_spec_changes_both_sides(settings):
    detr("detr", "postprocess.threshold=0.2", *settings).matches()


def test_int8(tmp_path):
    for seed in range(10, 18):  # calibration needs pictures like those that follow
        Image.fromarray(picture(seed)).save(tmp_path / f"{seed}.png")
    case = detr("detr", "export.precision=int8", f"export.calibration={tmp_path}")
    assert "QuantizeLinear" in case.ops
    # With random weights, int8 loses about as many as it may, so this can be inconclusive.
    report = case.verify(case.pictures(8))
    assert report.verdict != "failed" and report.matched > 0.7 * report.detections > 70, report


def tied_at_the_inner_top(*settings):
    """The encoder scores every position alike, so each runtime picks other queries."""
    model = transformers.AutoModelForObjectDetection.from_pretrained(saved("rt_detr"))
    model.model.enc_score_head.weight.data *= 1e-9
    return Case(model, *settings, text=detr("rt_detr").spec.read_text())


def test_a_tie_inside_the_network_is_proven_by_a_replay(monkeypatch):
    case = tied_at_the_inner_top()
    pictures = [picture(0), picture(1)]
    report = case.verify(pictures)
    assert not report.reasons and any("top-k inside" in tie for tie in report.ties), report
    monkeypatch.setattr(ModelUnderTest, "taps", lambda *_: {})  # as for an engine
    report = case.verify(pictures)
    assert report.verdict == "failed" and "cannot be proven" in str(report)


def test_below_fp32_a_tie_inside_the_network_is_named_but_excuses_nothing():
    report = tied_at_the_inner_top("export.precision=fp16").verify()
    assert report.verdict == "failed" and "fp16 can reorder a top-k inside" in str(report)
    assert "transformers's" not in str(report)


def test_another_pick_that_is_no_tie_fails(monkeypatch):
    monkeypatch.setattr(staleness, "differences", lambda *_: [])
    report = detr("rt_detr").verify(compiled=tied_at_the_inner_top().compiled)
    assert report.verdict == "failed" and "not by a tie" in str(report)


def test_init_writes_what_the_processor_does(here):
    shutil.copytree(saved("yolos"), "tuned")
    detc("init", "tuned", "--height", 75, "--width", 100)
    text = (here / "tuned.det").read_text()
    assert "resize(min = 64, max = 90, round = detr, multiple = 16, filter = antialias)" in text
    assert text.index("resize(") < text.index("normalize(") and "nms(off)" in text
    detc("fmt", "tuned.det", "--check")
    detc("verify", "tuned.det", "--model", detr("yolos").path, "--images", DEMO_PICTURES)


@pytest.mark.parametrize(
    ("kind", "settings", "words"),
    [
        ("detr", ["input.max_height=75", "input.max_width=100"], "would be padded"),
        ("rt_detr", ["postprocess.top=21"], "at most 20 pairs"),
        ("detr", ["model.classes=5"], "has 4 classes, not 5"),
        ("detr", ["model.transformers=./nowhere"], "there is no folder"),
        ("detr", ["preprocess.pad.fill=114"], "has no `preprocess.pad.fill`"),
    ],
)
def test_refusals(kind, settings, words):
    with pytest.raises(SpecError, match=words):
        _ = detr(kind, *settings).program


def test_a_folder_without_its_processor_is_told_so(tmp_path):
    shutil.copytree(saved("detr"), tmp_path / "m", ignore=shutil.ignore_patterns("preproc*"))
    with pytest.raises(SpecError, match=r"has no preprocessor_config\.json"):
        _ = detr("detr", f"model.transformers={tmp_path}/m").program


def test_a_changed_config_makes_a_model_stale(tmp_path):
    shutil.copytree(saved("yolos"), tmp_path / "m")
    config = transformers.AutoConfig.from_pretrained(tmp_path / "m")
    config.update({"layer_norm_eps": 2e-12, "bbox_cost": 9})
    config.save_pretrained(tmp_path / "m")
    report = detr("yolos", f"model.transformers={tmp_path}/m").verify(
        compiled=detr("yolos").compiled
    )
    assert report.reasons == [
        "the model is stale: it was compiled with `config.layer_norm_eps` = 1e-12, not 2e-12"
    ]


@pytest.mark.parametrize("size", [{"longest_edge": 64}, {"shortest_edge": 64}])
def test_a_size_that_transformers_rejects(size, here):
    shutil.copytree(saved("detr"), "own")
    config = {"image_processor_type": "DetrImageProcessor", "size": size}
    (here / "own" / "preprocessor_config.json").write_text(json.dumps(config))
    assert "transformers rejects its own image processor" in detc("init", "own", status=2).err


def test_boxes_as_fractions_of_a_padded_canvas():
    text = detr("table").spec.read_text()
    with pytest.warns(DetcWarning, match="fractions of the padded canvas"):
        (usual,) = (case := Case(None, text=text)).detector(case.pictures(1))
    with warnings.catch_warnings():
        warnings.simplefilter("error", DetcWarning)
        case = Case(None, "postprocess.restore.fractions=canvas", text=text)
        case.matches()
    (padded,) = case.detector(case.pictures(1))
    np.testing.assert_allclose(padded.boxes, usual.boxes * ([1, 128 / 72] * 2), atol=1e-3)


def test_a_lightning_checkpoint_with_other_classes_and_a_processor_elsewhere(here):
    config = transformers.AutoConfig.from_pretrained(saved("detr"), num_labels=91)
    config.save_pretrained("base")
    shutil.copytree(saved("detr"), "apart", ignore=shutil.ignore_patterns("config.json", "model*"))
    state = safetensors.torch.load_file(saved("detr") / "model.safetensors")
    both = {
        f"{key}.{name}": own * gain
        for name, own in state.items()
        for key, gain in (("model", 1), ("ema", 2))
    }
    torch.save({"epoch": 9, "state_dict": both}, "last.ckpt")
    assert "`detc init BASE --weights last.ckpt`" in detc("init", "last.ckpt", status=2).err
    given = ["base", "--weights", "last.ckpt", "--height", 75, "--width", 100]
    assert "as its `processor`" in detc("init", *given, status=2).err
    detc("init", *given, "--processor", "apart")
    tuned = Job(here / "base.det").translation
    assert tuned.weights_sha256 == detr("detr").stored.metadata.weights_sha256
    assert len(tuned.program.class_names) == 4
    averaged = Job(here / "base.det", None, ["model.weights_key=state_dict.ema"]).translation
    assert averaged.weights_sha256 != tuned.weights_sha256


def test_an_adapter_is_told_how_to_merge(here):
    (here / "adapter").mkdir()
    (here / "adapter" / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    assert "merge_and_unload" in detc("init", "adapter", status=2).err


class Exported(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, pixel_values):
        return self.model(pixel_values=pixel_values).to_tuple()[:2]


@pytest.mark.parametrize("kind", ["detr", "conditional"])
@pytest.mark.wide(keep="detr")
def test_optimums_folder_gives_the_processors_answer(kind, here):
    shutil.copytree(saved(kind), "hub", ignore=shutil.ignore_patterns("model*"))
    model = transformers.AutoModelForObjectDetection.from_pretrained(
        saved(kind), attn_implementation="eager"
    )
    (here / "hub" / "onnx").mkdir()
    torch.onnx.export(
        Exported(model).eval(),
        torch.rand(1, 3, 64, 64),
        "hub/onnx/model.onnx",
        dynamo=False,
        input_names=["pixel_values"],
        dynamic_axes={"pixel_values": {0: "batch", 1: "channels", 2: "height", 3: "width"}},
    )
    detc("init", "hub", "--height", 75, "--width", 100)
    (ours,) = Case(None, text=f'extend "{here}/hub.det"').detector([picture(0)])
    (theirs,) = detr(kind).detector([picture(0)])
    assert len(ours) > 2 and ours.names == theirs.names
    np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=0.01)


@pytest.mark.wide
def test_a_detr_that_stretches_takes_pictures_of_any_size():
    case = detr("rt_detr", "input.max_height=150", "input.max_width=140")
    assert case.matches([picture(0, 150, 140), picture(1, 31, 77)]).pictures == 2


def test_other_masks_than_rf_detrs_are_left_out_only_on_request(here):
    shutil.copytree(saved("detr"), "seg")
    config = transformers.AutoConfig.from_pretrained("seg")
    config.architectures = ["DetrForSegmentation"]
    config.save_pretrained("seg")
    case = Case(
        None, text=f'model {{ transformers = "{here}/seg" }} input {{ height = 64 width = 64 }}'
    )
    with pytest.raises(SpecError, match=r"(?s)also gives masks.*`masks\(off\)`"):
        _ = Job(case.spec).translation
    assert Job(case.spec, None, ["postprocess.masks=off"]).translation.program.masks is None
    detc("init", "seg", "-o", "seg.det", "--height", 64, "--width", 64)
    assert re.search(r"# CHECK: it has masks too.*\n +masks\(off\)", (here / "seg.det").read_text())


def test_init_pins_a_hub_model_and_asks_no_bot_to_convert_it(here, monkeypatch):
    commit, cached = "a" * 40, here / "cache" / "models--owner--detr"
    shutil.copytree(saved("detr"), cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(here / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    detc("init", "owner/detr", "--height", 75, "--width", 100)
    assert f'transformers = "owner/detr@{commit}"' in (here / "detr.det").read_text()
    assert is_env_variable_true("DISABLE_SAFETENSORS_CONVERSION")


def test_class_scores_hold_each_detections_own():
    case = detr("detr", "export.class_scores=true")
    (found,) = case.detector([picture(0)])
    assert len(found) and found.class_scores.shape == (len(found), len(NAMES))
    np.testing.assert_allclose(found.class_scores[range(len(found)), found.labels], found.scores)
    case.matches()
