"""Small random networks with the inputs and outputs of the published files."""

import tempfile
import warnings
from functools import cache
from pathlib import Path

import onnx
import torch
from onnx import helper
from onnxruntime import quantization
from torch import nn

from support.pictures import picture
from support.publishers import PUBLISHERS

FRAME = (150, 205)
_FOLDER = tempfile.TemporaryDirectory()
_PASSING = 40


class Random(nn.Module):
    """`outputs(self, x, ...)` asks it for planes. Its first run makes a layer for each."""

    def __init__(self, outputs):
        super().__init__()
        self.outputs, self.layers, self.asked = outputs, nn.ModuleList(), 0

    def forward(self, *inputs):
        self.asked = 0
        return self.outputs(self, *inputs)

    def planes(self, x, stride, channels):
        """Standard normal, and 0 where the picture is flat."""
        if self.asked == len(self.layers):
            layer = nn.Conv2d(3, channels, 3, stride, 1, bias=False, padding_mode="replicate")
            layer.weight.data -= layer.weight.data.mean((2, 3), keepdim=True)
            sizes = layer(x).abs()
            layer.weight.data /= 1.5 * sizes[sizes > 1e-3 * sizes.max()].median()
            self.layers.append(layer)
        self.asked += 1
        return self.layers[self.asked - 1](x)

    def rows(self, x, strides, columns, per_cell=(1, 1, 1, 1)):
        """[B,n,columns] for each level."""
        each = (self.planes(x, s, columns * n) for s, n in zip(strides, per_cell, strict=False))
        return [planes.permute(0, 2, 3, 1).reshape(len(x), -1, columns) for planes in each]

    def table(self, x, strides, columns, per_cell=(1, 1, 1, 1)):
        return torch.cat(self.rows(x, strides, columns, per_cell), 1)

    def logits(self, numbers):
        """Squeezed, so that the best stay apart, and lowered, so that few pass."""
        self.asked += 1
        if self.asked > len(self.layers):
            cut = numbers.flatten().topk(min(_PASSING, numbers.numel() // 8)).values[-1]
            self.layers.append(nn.ParameterList([cut.detach()]))
        return 1.2 + 5 * nn.functional.softsign(3 * (numbers / self.layers[self.asked - 1][0] - 1))

    def chances(self, numbers):
        return self.logits(numbers).sigmoid()

    def softmax(self, numbers):
        chances = self.chances(numbers)
        return torch.cat([1 - chances, chances], -1)


def sized(numbers, side):
    return torch.cat([numbers[..., :2].sigmoid(), numbers[..., 2:4].sigmoid() * 0.3], -1) * side


def cornered(numbers):
    centres, sizes = sized(numbers, 1).split(2, -1)
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


def mild(numbers):
    return numbers.tanh()


THREE, FOUR, PRIORS = (8, 16, 32), (8, 16, 32, 64), (3, 2, 2, 3)


def ultraface(n, x):
    return n.softmax(n.table(x, FOUR, 1, PRIORS)), cornered(n.table(x, FOUR, 4, PRIORS))


def ultraface_raw(n, x):
    return n.softmax(n.table(x, FOUR, 1, PRIORS)), mild(n.table(x, FOUR, 4, PRIORS)) + 4


def yolox_person(n, x):
    rows = n.table(x, THREE, 6)
    return torch.cat(
        [mild(rows[..., :4]) + 1, (rows[..., 4:5] + 3).sigmoid(), n.chances(rows[..., 5:])], 2
    )


def yolov8(classes, side):
    def outputs(n, x):
        rows = n.table(x, THREE, 4 + classes)
        return torch.cat([sized(rows, side), n.chances(rows[..., 4:])], 2).transpose(1, 2)

    return outputs


def yolov5n(n, x):
    rows = n.table(x, THREE, 85, (3, 3, 3))
    return torch.cat(
        [sized(rows, 640), (rows[..., 4:5] + 3).sigmoid(), n.chances(rows[..., 5:])], 2
    )


def deimv2(n, x, sizes):
    rows = n.table(x, (16,), 84)
    scores, picks = n.chances(rows[..., 4:]).flatten(1).topk(300)
    boxes = cornered(rows) * sizes.repeat(1, 2)[:, None]
    return (
        picks - picks // 80 * 80,
        boxes.gather(1, (picks // 80)[..., None].repeat(1, 1, 4)),
        scores,
    )


def blazeface(n, x):
    x = x.permute(0, 3, 1, 2)
    logits, numbers = n.rows(x, (8, 16), 1, (2, 6)), n.rows(x, (8, 16), 16, (2, 6))
    return *map(n.logits, logits), *(5 * mild(own) + 30 for own in numbers)


def blazeface_e2e(n, x):
    rows = n.table(x.permute(0, 3, 1, 2), (8, 16), 17, (2, 6))
    return torch.cat([cornered(rows), rows[..., 4:16].sigmoid()], 2), n.chances(rows[..., 16:])


def yunet(n, x):
    classes, objects, boxes, points = (n.rows(x, THREE, columns) for columns in (1, 1, 4, 10))
    return (
        *map(n.chances, classes),
        *((own + 3).sigmoid() for own in objects),
        *(mild(own) + 1 for own in boxes),
        *points,
    )


def centerface(n, x):
    heat, sizes, shifts, points = (n.planes(x, 4, channels) for channels in (1, 2, 2, 10))
    return (n.logits(heat) - 2.5).sigmoid(), mild(sizes) + 1.5, mild(shifts), points.sigmoid()


def retinaface(n, x):
    boxes, scores, points = (n.table(x, THREE, columns, (2, 2, 2)) for columns in (4, 1, 10))
    return mild(boxes), n.softmax(scores), points


def scrfd(n, x):
    scores, distances, points = (n.rows(x, THREE, columns, (2, 2, 2)) for columns in (1, 4, 10))
    return *map(n.chances, scores), *(mild(own) + 3 for own in distances), *points


def distributions(strides, classes):
    return lambda n, x: (
        *map(n.chances, n.rows(x, strides, classes)),
        *map(mild, n.rows(x, strides, 32)),
    )


def yolov8face(n, x):
    levels = (n.planes(x, stride, 80) for stride in THREE)
    return [torch.cat([mild(p[:, :64]), n.logits(p[:, 64:65]), mild(p[:, 65:])], 1) for p in levels]


def yolofastestv2(n, x):
    rows = n.table(x, (16, 32), 95)[0]
    return torch.cat(
        [
            rows[:, :12].sigmoid(),
            (rows[:, 12:15] + 1).sigmoid(),
            (n.logits(rows[:, 15:]) - 1).sigmoid(),
        ],
        1,
    )


def fastestdet(n, x):
    planes = n.planes(x, 16, 85)
    return torch.cat(
        [(planes[:, :1] + 2).sigmoid(), planes[:, 1:5] - 1, n.chances(planes[:, 5:])], 1
    )


def v5lite_hand(n, x):
    levels = (n.planes(x, stride, 18).reshape(1, 3, 6, -1).transpose(2, 3) for stride in THREE)
    rows = torch.cat([level.reshape(1, -1, 6) for level in levels], 1)
    return torch.cat(
        [rows[..., :4].sigmoid(), n.chances(rows[..., 4:5]), (mild(rows[..., 5:]) + 6).sigmoid()], 2
    )


def rtmdet_nano(n, x):
    return cornered(n.table(x, THREE, 4)) * 320, n.chances(n.table(x, THREE, 1))


def hagrid_hand(n, x):
    return ultraface(n, x)[::-1]


def blazepalm(n, x):
    numbers, logits = (n.table(x, (8, 16), columns, (2, 6)) for columns in (18, 1))
    return 5 * mild(numbers) + 30, n.logits(logits)


def yunet_2021(n, x):
    def table(columns):
        levels = zip(FOUR, PRIORS, strict=True)
        whole = ((x[..., : 120 // s * s, : 160 // s * s], s, count) for s, count in levels)
        return torch.cat([n.table(part, [s], columns, [count]) for part, s, count in whole], 1)[0]

    return mild(table(14)), n.softmax(table(1)), 0.3 * mild(table(1)) + 0.9


def faceboxes(n, x):
    boxes, scores = (n.table(x, (32, 64, 128), columns, (21, 1, 1)) for columns in (4, 1))
    return mild(boxes), n.softmax(scores)


def retinaplate(n, x):
    boxes, scores, points = retinaface(n, x)
    return boxes[0], scores[0], points[0, :, :8]


def openseeface(n, x):
    heat, radius = n.chances(n.planes(x, 4, 1)), 0.05 * mild(n.planes(x, 4, 1)) + 0.1
    both = torch.cat([heat, radius], 1)
    return both, nn.functional.max_pool2d(both, 3, 1, 1)


_OTHERS = {
    "yolo11_face": yolov8(1, 640),
    "osf_retinaface": retinaface,
    "yolov8_doclaynet": yolov8(11, 1024),
    "yolov8n_int8": yolov8(80, 640),
    "nanodet": distributions(THREE, 80),
    "pp_layout": distributions(FOUR, 10),
}
_NAMES = {
    "ultraface": ["scores", "boxes"],
    "ultraface_raw": ["scores", "boxes"],
    "deimv2": ["labels", "boxes", "scores"],
    "blazeface_e2e": ["finalBoxes", "finalScores"],
    "rtmdet_nano": ["y.24", "onnx::ReduceMax_1403"],
    "hagrid_hand": ["/predictor/net/Concat_11_output_0", "/predictor/net/Softmax_output_0"],
    "yunet": [f"{what}_{stride}" for what in ("cls", "obj", "bbox", "kps") for stride in THREE],
}


class _Fed(Exception):
    """Carries what a publisher gives its network."""


def fed_by(pipeline):
    """`pipeline(net)` is stopped at its first call of the network."""

    def stop(*arrays, **_):
        raise _Fed(*arrays)

    try:
        pipeline(stop)
    except _Fed as fed:
        return tuple(map(torch.tensor, fed.args))


def exported(name, network, inputs, input_names, output_names, ready=None):
    """`ready(network, inputs)` may change the two, once the network has its layers."""
    file = Path(_FOLDER.name, f"{name}.onnx")
    names = {"input_names": input_names, "output_names": output_names}
    with torch.random.fork_rng(devices=[]), torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        network.eval()(*inputs)
        network, inputs = ready(network, inputs) if ready else (network, inputs)
        torch.onnx.export(network, inputs, file, dynamo=False, opset_version=13, **names)
    return file


_AS_PUBLISHED = {
    "centerface": lambda network, _: (network, (torch.zeros(10, 3, 32, 32),)),
    "yolov5n": lambda network, inputs: (network.half(), (inputs[0].half(),)),
}


@cache
def standin(name):
    input_names = ["images", "orig_target_sizes"] if name == "deimv2" else ["images"]
    inputs = fed_by(lambda net: PUBLISHERS[name](net, picture(0, *FRAME), False))
    network, ready = Random(_OTHERS.get(name) or globals()[name]), _AS_PUBLISHED.get(name)
    names = input_names, _NAMES.get(name)
    file = exported(name, network, inputs[: len(input_names)], *names, ready)
    if name == "yolov8n_int8":
        quantization.quantize_dynamic(file, file, weight_type=quantization.QuantType.QUInt8)
    if name in _ENDINGS:
        onnx.save(with_an_ending(onnx.load(file), _ENDINGS[name]), file)
    return file


def with_an_ending(proto, text):
    """Its outputs become inner tensors, behind this graph, which calls them `out0` and so on."""
    graph, rest = proto.graph, onnx.parser.parse_graph(text)
    names = {f"out{number}": value.name for number, value in enumerate(graph.output)}
    for node in rest.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    inputs, nodes = [*graph.input, *rest.input], [*graph.node, *rest.node]
    graph.CopyFrom(helper.make_graph(nodes, "g", inputs, rest.output, graph.initializer))
    return proto


def _keeping(iou, cut):
    """The nodes that pick `boxes` and `scores` of one class out of `out0` and `chances`."""
    return f"""
        most = Constant<value_ints = [100]>()
        iou = Constant<value_floats = [{iou}]>()
        cut = Constant<value_floats = [{cut}]>()
        third = Constant<value_int = 2>()
        by_class = Transpose<perm = [0, 2, 1]>(chances)
        kept = NonMaxSuppression(out0, by_class, most, iou, cut)
        rows = Gather<axis = 1>(kept, third)
        boxes = Gather<axis = 1>(out0, rows)
        scores = Gather<axis = 1>(chances, rows)
    """


_ENDINGS = {
    "blazeface_e2e": """g (float[1] cut, int64[1] most, float[1] iou) => (float[1,896,16] found) {
        first_four = Constant<value_ints = [0, 1, 2, 3]>()
        third = Constant<value_int = 2>()
        corners = Gather<axis = 2>(out0, first_four)
        by_class = Transpose<perm = [0, 2, 1]>(out1)
        kept = NonMaxSuppression(corners, by_class, most, iou, cut)
        rows = Gather<axis = 1>(kept, third)
        found = Gather<axis = 1>(out0, rows)
    }""",
    "rtmdet_nano": f"""g () => (float[1,N,5] dets, int64[1,N] labels) {{
        chances = Identity(out1)
        {_keeping(0.6, 0.05)}
        dets = Concat<axis = 2>(boxes, scores)
        labels = ArgMax<axis = 2, keepdims = 0>(scores)
    }}""",
    "hagrid_hand": f"""g () => (float[N,4] found, int64[1] labels, float[N] sure) {{
        second = Constant<value_ints = [1]>()
        chances = Gather<axis = 2>(out1, second)
        {_keeping(0.3, 0.7)}
        first = Constant<value_int = 0>()
        found = Gather(boxes, first)
        labels = Constant<value_ints = [1]>()
        flat = Constant<value_ints = [-1]>()
        sure = Reshape(scores, flat)
    }}""",
}
