"""Where a grid puts each row, and which rows count, against loops over the network's planes."""

import numpy as np
import pytest
import torch
from torch import nn

from detc.compiler import SpecError, testing
from support.cases import Case
from support.peers import same_rows
from support.pictures import picture

pytestmark = pytest.mark.slow

# A stride of 8 cuts off a last cell on both axes.
SIZE, DOWN, ACROSS = (44, 61), 5, 7
PIXELS = picture(0, *SIZE)
GRID = "grid(strides = [8], round = down)"


class Planes(nn.Module):
    def __init__(self, channels, after=lambda planes: planes):
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.layer = nn.Conv2d(3, channels, 8, 8)
        self.after = after

    def forward(self, x):
        return self.after(self.planes(x))

    def planes(self, x):
        return self.layer(8 * x - 4).sigmoid()

    def of_the_picture(self):
        return self.planes(torch.tensor(PIXELS).permute(2, 0, 1)[None] / 255)[0].detach().numpy()


def described(network, head, classes=1):
    text = f"""model {{ classes = {classes} }} input {{ height = {SIZE[0]} width = {SIZE[1]} }}
    head {{ {head} }} postprocess {{ threshold(0.5) nms(off) limit(70) restore(clip = false) }}"""
    return Case(network, text=text)


def finds(case, rows):
    """Each row is a centre, a size, a score and a label."""
    kept = sorted((row for row in rows if row[2] > 0.5), key=lambda row: -row[2])
    centres, sizes, scores, labels = (torch.tensor(np.array(x)) for x in zip(*kept, strict=True))
    boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
    assert 3 <= len(kept) < len(rows)
    same_rows(case.detector([PIXELS])[0], boxes, scores, labels)
    case.matches([PIXELS])


def test_rows_that_run_by_anchor_and_have_offsets():
    def by_anchor(planes):
        return planes.reshape(1, 2, 5, -1).transpose(2, 3).reshape(1, -1, 5)

    head = """grid(
      strides = [8], round = down, order = anchor, anchors = [[10, [30, 20]]],
      offsets = [[[0.25, 0.5], [0.75, 0]]],
    )
    boxes(center = (cell + offset) * stride + xy, size = anchor * wh) scores()"""
    network, rows = Planes(10, by_anchor), []
    planes = network.of_the_picture().reshape(2, 5, DOWN, ACROSS)
    for anchor, (offset, sides) in enumerate([((0.25, 0.5), (10, 10)), ((0.75, 0), (30, 20))]):
        for y, x in np.ndindex(DOWN, ACROSS):
            numbers = planes[anchor, :, y, x]
            centre = np.add((x, y), offset) * 8 + numbers[:2]
            rows.append((centre, sides * numbers[2:4], numbers[4], 0))
    finds(described(network, head), rows)


def test_a_heat_map_with_one_side_for_each_cell():
    head = f"""{GRID} scores(peaks = 3) sides(count = 1) select = all
    boxes(center = cell * stride, size = 30 * wh)"""
    network, rows = Planes(3), []
    *heats, sides = network.of_the_picture()
    for label, y, x in np.ndindex(2, DOWN, ACROSS):
        heat = heats[label]
        around = heat[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
        score = heat[y, x] * (heat[y, x] == around.max())
        rows.append((np.array([x, y]) * 8.0, np.full(2, 30.0 * sides[y, x]), score, label))
    finds(case := described(network, head, classes=2), rows)
    testing.assert_builds(case.compiled, "tensorrt_rtx")


def test_sizes_and_shifts_in_outputs_of_their_own():
    head = f"""{GRID} scores(0) sides(1)
    boxes(2, order = yx, center = (cell + xy) * stride, size = 30 * wh)"""
    network = Planes(5, lambda planes: planes.split([1, 2, 2], 1))
    heat, height, width, down, across = network.of_the_picture()
    rows = [
        (
            np.array([x + across[y, x], y + down[y, x]]) * 8,
            np.array([width[y, x], height[y, x]], float) * 30,
            heat[y, x],
            0,
        )
        for y, x in np.ndindex(DOWN, ACROSS)
    ]
    finds(described(network, head), rows)


def test_a_threshold_on_the_objectness():
    head = f"""{GRID} boxes(center = (cell + xy) * stride, size = 30 * wh)
    objectness(threshold = 0.5) scores() score = class"""
    network, rows = Planes(6), []
    planes = network.of_the_picture().astype(float)
    for y, x in np.ndindex(DOWN, ACROSS):
        *box, objectness, score = planes[:, y, x]
        centre, size = (np.add((x, y), box[:2]) * 8, np.multiply(box[2:], 30))
        rows.append((centre, size, score * (objectness > 0.5), 0))
    assert ((planes[4] < 0.5) & (planes[5] > 0.5)).any()
    finds(described(network, head), rows)


@pytest.mark.parametrize(
    ("head", "words"),
    [
        ("boxes() scores(peaks = 3)", "which cells are near"),
        (f"{GRID} boxes() sides() scores()", "these go with a centre"),
        (f"{GRID} boxes(center = offset + xy) scores()", "`offsets` to `grid`"),
        (
            "grid(strides = [8], per_cell = 2, offsets = [[[0, 0]]]) boxes() scores()",
            "a cell of stride 8 has 2 rows",
        ),
        ("grid(strides = [8]) boxes(center = cell + xy) scores()", "48 cells"),
    ],
)
def test_a_grid_that_does_not_fit(head, words):
    with pytest.raises(SpecError, match=words):
        _ = described(Planes(5, lambda planes: planes.flatten(2)), head).program
