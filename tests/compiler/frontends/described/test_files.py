"""ONNX files as they come: other layouts and types, further inputs, wrong sizes, quantisation."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnxruntime import quantization
from torch import nn
from torchvision.ops import batched_nms

from detc.compiler import SpecError, TargetError, testing
from detc.compiler.driver.job import Job
from detc.runtime import DetcWarning
from support.cases import Case
from support.commands import detc
from support.peers import same_rows
from support.pictures import picture

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("here"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"),
]

SIZE = (48, 64)
PIXELS = picture(0, *SIZE)
HEAD = """grid(strides = [8], anchors = [[[20, 9], 14]])
boxes(center = (cell + xy) * stride, size = anchor * exp(wh / 4)) scores(function = sigmoid)"""


class Planes(nn.Module):
    """Two anchors of 4 + 2 numbers in each cell, from [B,3,H,W] pixels up to 255."""

    def __init__(self, before=lambda x: x, after=lambda planes: planes):
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.layer = nn.Conv2d(3, 12, 8, 8)
        self.before, self.after = before, after

    def forward(self, x, *others):
        return self.after(self.layer(self.before(x) / 32 - 4), *others)


def case(module, *examples, settings=(), model="", head=HEAD, size=SIZE, **options):
    examples = examples or (torch.zeros(1, 3, *SIZE),)
    torch.onnx.export(module, examples, "net.onnx", dynamo=False, **options)
    return spec(*settings, model=model, head=head, size=size)


def spec(*settings, model="", head=HEAD, size=SIZE):
    text = f"""model {{ onnx = "{Path.cwd()}/net.onnx" classes = 2 range = 255 {model} }}
    input {{ height = {size[0]} width = {size[1]} }} head {{ {head} }}
    postprocess {{ threshold(0.6) nms(iou = 0.3, rounds = 8) limit(50) restore(clip = false) }}"""
    return Case(None, *settings, text=text)


def finds_the_same(found):
    """As the maths gives, cell by cell."""
    planes = Planes()(torch.tensor(PIXELS).permute(2, 0, 1)[None].float())[0].detach()
    boxes, scores = [], []
    for y, x, a in np.ndindex(6, 8, 2):
        own = planes[6 * a : 6 * a + 6, y, x]
        centre = (torch.tensor([x, y]) + own[:2]) * 8
        size = torch.tensor([[20, 9], [14, 14]][a]) * (own[2:4] / 4).exp()
        boxes.append(torch.cat([centre - size / 2, centre + size / 2]))
        scores.append(own[4:].sigmoid())
    boxes, (scores, labels) = torch.stack(boxes), torch.stack(scores).max(1)
    kept = batched_nms(boxes + 500, scores, labels, 0.3)
    kept = kept[scores[kept] > 0.6][:50]
    same_rows(found.detector([PIXELS])[0], boxes[kept], scores[kept], labels[kept])
    found.matches([PIXELS])


OUTPUTS = {
    "[B,A*C,h,w]": lambda p: p,
    "[B,A,h,w,C]": lambda p: p.unflatten(1, (2, 6)).permute(0, 1, 3, 4, 2),
    "[B,h,w,A*C]": lambda p: p.permute(0, 2, 3, 1),
    "[N,C]": lambda p: p.permute(0, 2, 3, 1).reshape(-1, 6),
    "[C,N]": lambda p: p.permute(0, 2, 3, 1).reshape(-1, 6).T,
}


@pytest.mark.parametrize("form", OUTPUTS)
def test_forms_of_an_output(form):
    finds_the_same(case(Planes(after=OUTPUTS[form]), settings=["input.batch=2"]))


INPUTS = {
    "channels last": (lambda x: x.permute(0, 3, 1, 2), torch.zeros(1, *SIZE, 3)),
    "uint8": (lambda x: x.permute(0, 3, 1, 2).float(), torch.zeros(1, *SIZE, 3).byte()),
    "no batch axis": (lambda x: x[None], torch.zeros(3, *SIZE)),
    "a batch of 4 that it does not need": (lambda x: x, torch.zeros(4, 3, *SIZE)),
}


@pytest.mark.parametrize("form", INPUTS)
def test_forms_of_the_picture(form):
    before, example = INPUTS[form]
    finds_the_same(found := case(Planes(before), example, settings=["input.batch=2"]))
    testing.assert_legal(found.compiled)


def test_bytes_are_not_normalised():
    before, example = INPUTS["uint8"]
    with pytest.raises(SpecError, match="normalises them itself"):
        _ = case(Planes(before), example, settings=["preprocess.normalize.mean=[1,1,1]"]).program


def test_float16_is_widened():
    found = case(Planes().half(), torch.zeros(1, 3, *SIZE).half())
    with pytest.warns(DetcWarning, match="is widened"):
        found.matches([PIXELS])
    assert all(
        t.data_type != onnx.TensorProto.FLOAT16 for t in found.compiled.proto.graph.initializer
    )


@pytest.mark.parametrize("activation", [nn.ReLU(), nn.LeakyReLU(0.1), nn.ReLU6(), nn.Sigmoid()])
def test_a_file_that_onnx_runtime_has_fused(activation):
    def fused():
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = "net.onnx"
        onnxruntime.InferenceSession(Path("net.onnx").read_bytes(), options)
        assert "FusedConv" in {node.op_type for node in onnx.load("net.onnx").graph.node}
        return spec()

    (expected,) = case(Planes(after=activation)).detector([PIXELS])
    parts = (torch.tensor(part) for part in (expected.boxes, expected.scores, expected.labels))
    same_rows(fused().detector([PIXELS])[0], *parts)


@pytest.mark.filterwarnings("ignore::detc.runtime.DetcWarning")
def test_an_output_that_is_only_made_of_those_read_is_not_missed():
    def unread(more):
        twice = Planes(after=lambda planes: (rows := planes + 1, more(planes, rows)))
        found = case(
            twice, head=HEAD.replace("boxes(", "boxes(0, ").replace("scores(", "scores(0, ")
        )
        return Job(found.spec).translation.notes

    assert not unread(lambda _, rows: rows.amax(1))
    assert "never reads" in unread(lambda planes, rows: rows * planes)[0]


def test_a_file_of_over_two_gigabytes_is_refused_before_it_is_read():
    case(Planes())
    proto = onnx.load("net.onnx")
    weights = proto.graph.initializer.add(
        name="big", data_type=1, dims=[6 * 10**8], data_location=1
    )
    weights.external_data.add(key="location", value="net.data")
    Path("net.onnx").write_bytes(proto.SerializeToString())
    with Path("net.data").open("wb") as sparse:
        sparse.truncate(24 * 10**8)
    assert "2 GB" in detc("init", "net.onnx", status=2).err
    with pytest.raises(SpecError, match="2 GB"):
        _ = spec().program


def with_further_inputs(model, *settings):
    def after(planes, sizes, mask, gain):
        return planes * gain * mask.mean((1, 2))[:, None, None, None] + (
            sizes[:, :1, None, None] - 64
        )

    examples = (
        torch.zeros(1, 3, *SIZE),
        torch.ones(1, 2).long(),
        torch.ones(1, *SIZE),
        torch.ones(()),
    )
    names = ["x", "im.size", "mask", "gain"]
    free = {"x": [0], "im.size": [0], "mask": [0, 1, 2]}
    options = {"input_names": names, "dynamic_axes": free}
    return case(Planes(after=after), *examples, model=model, settings=settings, **options)


@pytest.mark.filterwarnings("ignore:No names were found")
def test_further_inputs():
    finds_the_same(
        with_further_inputs(
            "inputs(im_size = width_height, mask = ones, gain = 1)", "input.batch=2"
        )
    )
    finds_the_same(spec(model="inputs(im_size = [64, 7], mask = 1, gain = 1.0)"))
    for written, words in {
        "": r"(?s)also takes `im.size`, int64 \[\?, 2\].*inputs\(im_size = \.\.\., mask",
        "inputs(im_sise = 1)": "did you mean `im_size`",
        "inputs(im_size = [1, 2, 3], mask = ones, gain = 1)": "does not fill `im.size`",
        "inputs(im_size = 0.5, mask = ones, gain = 1)": "give whole numbers",
        "inputs(im_size = twos, mask = ones, gain = 1)": "cannot take this value",
    }.items():
        with pytest.raises(SpecError, match=words):
            _ = spec(model=written).program


def test_a_further_input_may_come_first_and_look_like_a_picture():
    class Masked(Planes):
        def forward(self, mask, x):
            return super().forward(x * mask)

    examples = torch.ones(1, 3, *SIZE), torch.zeros(1, 3, *SIZE)
    finds_the_same(case(Masked(), *examples, model="inputs(m = ones)", input_names=["m", "x"]))


def test_a_wrong_declared_size_is_overruled_with_a_warning():
    found = case(Planes(), torch.zeros(10, 3, 32, 32))
    with pytest.warns(DetcWarning, match="declares 32x32, and is given 48x64"):
        finds_the_same(found)


def test_a_size_that_is_built_in_is_not_overruled():
    """Turned, it has as many cells, and so would run."""
    table = torch.rand(96, 6)
    baked = Planes(after=lambda p: p.permute(0, 2, 3, 1).reshape(1, -1, 6) + table)
    with pytest.raises(SpecError, match="takes 64x48, and would be given 48x64"):
        _ = case(baked, torch.zeros(1, 3, 64, 48)).program


def test_a_batch_that_is_built_in_is_not_overruled():
    baked = Planes(after=lambda p: p.permute(0, 2, 3, 1).reshape(4, -1, 6))
    with pytest.raises(SpecError, match="takes batches of 4"):
        _ = case(baked, torch.zeros(4, 3, *SIZE)).program
    finds_the_same(spec("input.batch=4"))


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = (
            {"x": picture(n, *SIZE).transpose(2, 0, 1)[None].astype("f")} for n in range(4)
        )

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.filterwarnings("ignore::detc.runtime.DetcWarning")
@pytest.mark.parametrize("symmetric", [False, True])
def test_a_quantised_file_is_int8_and_legal_only_without_zero_points(symmetric):
    case(Planes(lambda x: x + 90), input_names=["x"])
    options = {"ActivationSymmetric": symmetric, "QuantizeBias": False}
    quantization.quantize_static("net.onnx", "net.onnx", Calibration(), extra_options=options)
    on_the_cpu = spec("export.target=onnxruntime")
    with pytest.warns(DetcWarning, match="is quantised already"):
        report = on_the_cpu.verify(on_the_cpu.pictures(8))
    assert report and (report.precision, report.tolerances.score) == ("int8", 0.15), str(report)

    def shifted(rgb):
        (found,) = on_the_cpu.detector([rgb])
        return found.boxes + 4, found.scores, found.labels

    # Within int8's pixels, but far too much for boxes this small.
    assert on_the_cpu.verify(on_the_cpu.pictures(8), reference=shifted).verdict == "failed"
    if symmetric:
        testing.assert_builds(spec("export.target=tensorrt_rtx").compiled, "tensorrt_rtx")
    else:
        with pytest.raises(TargetError, match="zero point of 0"):
            _ = spec().compiled
        assert "zero point" in detc("inspect", "net.onnx", "--target", "tensorrt", status=1).out
    detc("init", "net.onnx", "--height", SIZE[0], "--width", SIZE[1])
    assert f"target = {'portable' if symmetric else 'onnxruntime'}" in Path("net.det").read_text()
    with pytest.raises(SpecError, match="quantised already, so it cannot be made fp16"):
        _ = spec("export.precision=fp16").program
    with pytest.raises(SpecError, match="For an NPU, use the file's float original"):
        _ = spec("export.target=rknn", "export.chip=rk3588", "export.precision=fp16").program


@pytest.mark.parametrize(
    ("head", "words"),
    [
        (
            "grid(strides = [16, 8]) boxes([0, 1]) scores([0, 1])",
            "stride 16 gives 12 rows in 3x4 cells",
        ),
        ("boxes([0, 1]) scores([1, 0])", "in different orders"),
        ("boxes([0, 0]) scores([0, 1])", "listed twice"),
        (
            "grid(strides = [8]) boxes([0, 1]) scores([0, 1])",
            "give 48 cells on 48x64, and there are 60",
        ),
        ("boxes([0, 2]) scores([0, 1])", "has no output 2"),
    ],
)
def test_levels_that_do_not_fit(head, words):
    levels = Planes(after=lambda planes: (planes[:, :6], planes[:, 6:, ::2, ::2]))
    with pytest.raises(SpecError, match=words):
        _ = case(levels, head=head).program


def test_weights_that_are_quantised_in_blocks():
    case(Planes(), opset_version=18)
    proto = onnx.version_converter.convert_version(onnx.load("net.onnx"), 21)
    (weight,) = (tensor for tensor in proto.graph.initializer if len(tensor.dims) == 4)
    blocks = onnx.numpy_helper.to_array(weight).reshape(12, 3, 8, 2, 4)
    scales = abs(blocks).max(4) / 127
    steps = np.rint(blocks / scales[..., None]).astype(np.int8).reshape(12, 3, 8, 8)
    proto.graph.initializer.remove(weight)
    proto.graph.initializer.extend(map(onnx.numpy_helper.from_array, (steps, scales), "qs"))
    widen = onnx.helper.make_node("DequantizeLinear", "qs", [weight.name], axis=3, block_size=4)
    proto.graph.node.insert(0, widen)
    proto.ir_version = 10
    onnx.save(proto, "net.onnx")
    (found := spec()).matches([PIXELS])
    assert "DequantizeLinear" not in found.ops
