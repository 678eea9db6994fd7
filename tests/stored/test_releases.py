"""Models that each release compiled from the specs in this folder. They are never made again."""

import json
import shutil
from pathlib import Path

import onnx
import pytest

from detc.compiler import verify
from detc.runtime import DetcError, Detector
from detc.runtime.model import metadata
from detc.runtime.model.stored import entry, read_model
from support.pictures import picture

pytestmark = pytest.mark.filterwarnings("ignore::detc.runtime.DetcWarning")

HERE = Path(__file__).parent
RELEASES = ["ea53ab7", "803068b"]
PICTURES = [picture(seed, 32, 48) for seed in range(8)]


def verified(release, spec, *settings, folder=HERE, model=None):
    model = model or HERE / f"{release}-{spec}.onnx"
    overrides = ["verify.description=trusted", *settings]
    return verify(folder / f"{spec}.det", compiled=model, images=PICTURES, overrides=overrides)


@pytest.mark.parametrize("spec", ["plain", "float16", "function"])
@pytest.mark.parametrize("release", RELEASES)
def test_it_verifies(release, spec):
    report = verified(release, spec)
    assert report.verdict == "faithful" and report.matched > 50, report
    # That release kept the file's float16 layers, and the next widened them.
    assert report.precision == ("fp16" if (release, spec) == ("ea53ab7", "float16") else "fp32")


def test_it_runs_with_the_names_that_it_was_given():
    assert Detector(HERE / "ea53ab7-plain.onnx").class_names == ("0: cat", "1: dog")
    with pytest.raises(DetcError, match="its class 0 is 0: cat, not dog"):
        verified("ea53ab7", "plain", 'model.classes=["dog","cat"]')


@pytest.mark.parametrize("release", RELEASES)
def test_it_is_still_found_stale(release, tmp_path):
    shutil.copytree(HERE, tmp_path, dirs_exist_ok=True)
    assert "`postprocess.limit.n`" in verified(release, "plain", "postprocess.limit=25").reasons[0]

    (tmp_path / "head.py").write_text((HERE / "head.py").read_text().replace("9.0", "9.001"))
    assert "other columns or function" in verified(release, "function", folder=tmp_path).reasons[0]

    network = onnx.load(HERE / "network.onnx")
    bias = network.graph.initializer[-1]
    nudged = onnx.numpy_helper.to_array(bias) + 1e-6
    bias.CopyFrom(onnx.numpy_helper.from_array(nudged, bias.name))
    onnx.save(network, tmp_path / "network.onnx")
    assert "other weights" in verified(release, "plain", folder=tmp_path).reasons[0]


@pytest.mark.parametrize("release", RELEASES)
def test_migrated_metadata_can_be_stored_again(release, tmp_path):
    """As it is beside an engine that is built from an old file."""
    proto, about = onnx.load(file := HERE / f"{release}-plain.onnx"), read_model(file).metadata
    assert json.loads(entry(proto, metadata.KEY))["format"] == 1
    assert (about.format, about.first_format) == (metadata.FORMAT, 1)
    onnx.helper.set_model_props(proto, {metadata.KEY: about.model_dump_json()})
    onnx.save(proto, tmp_path / "again.onnx")
    assert verified(release, "plain", model=tmp_path / "again.onnx")


def test_the_format_rises_with_its_fields():
    """After a change, raise `FORMAT`, add its migration, and store a model of the last release."""
    fields = (
        "format first_format spec class_names weights_sha256 versions target target_version "
        "backend chip precision outputs input crop masks bounds input_tensors output_tensors fit "
        "threshold first_label traits prequantised controls allows_tf32 has_keypoint_scores "
        "fits_within rounds_to_bytes stages carried parts"
    )
    of_the_input = (
        "batch channels height width any_size dtype white layout color format matrix levels"
    )
    assert (metadata.FORMAT, list(metadata.Metadata.model_fields)) == (3, fields.split())
    assert list(metadata.InputFormat.model_fields) == of_the_input.split()
