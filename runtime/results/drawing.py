"""Draws detections on their picture. The confident ones stay readable among any number of weak."""

import colorsys
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from detc.runtime.pictures.loading import Pixels
from detc.runtime.results import fonts
from detc.runtime.results.detections import Detections
from detc.runtime.results.stages import StageResults

Colour = tuple[int, int, int]
Box = tuple[float, float, float, float]

_MASK_OPACITY, _FAINT = 0.45, 70
_FARTHEST = 1e6
_GOLDEN = 0.618034
# So many fit on any picture. Past them, one that scores under half of the best is only outlined.
_ALWAYS_SHOWN = 10
_FEW_POINTS = 40


def draw(pixels: Pixels, found: Detections) -> Image.Image:
    strong = len(found)
    if len(found) > _ALWAYS_SHOWN:
        strong = int((found.scores >= found.scores[0] / 2).sum())
    colours = [_colour(int(label)) for label in found.labels]
    image = _tinted(pixels, found[:strong], colours)
    pen, line = ImageDraw.Draw(image, "RGBA"), max(1, round(max(image.size) / 400))
    for row in range(strong, len(found)):
        _outline(pen, found, row, (*colours[row], _FAINT), (line + 1) // 2)
    for row in reversed(range(strong)):
        _outline(pen, found, row, colours[row], line)
        for points in _keypoints(found, row):
            _dots(pen, points, line + 1.5 if len(points) <= _FEW_POINTS else line, colours[row])
    taken: list[Box] = []
    for row in range(strong):
        text = f"{_legible(found.names[row], found.labels[row])} {found.scores[row]:.2f}"
        text += "".join(f" {_legible(*words)}" for words in _words_of_the_stages(found, row))
        _caption(pen, image.size, _corners(found, row), text, colours[row], taken)
    return image


def _keypoints(found: Detections, row: int) -> Iterator[Pixels]:
    owners: list[Detections | StageResults] = [
        found,
        *(stage for stage in found.stages.values() if stage.ran[row]),
    ]
    each = (owner.keypoints[row] for owner in owners if owner.keypoints is not None)
    return (np.nan_to_num(points).clip(-_FARTHEST, _FARTHEST) for points in each)


def _words_of_the_stages(found: Detections, row: int) -> Iterator[tuple[str, int]]:
    """Each with the label that stands in for it where no font can draw it."""
    for stage in (stage for stage in found[row].stages.values() if stage.ran[0]):
        if stage.names and stage.labels is not None:
            yield stage.names[0], stage.labels[0]
        if stage.text:
            yield stage.text[0], found.labels[row]


def _legible(name: str, label: int) -> str:
    line = " ".join(name.splitlines())
    return line if fonts.can_draw(line) else f"#{label} {ascii(line)[1:-1]}"


def _outline(
    pen: ImageDraw.ImageDraw, found: Detections, row: int, colour: tuple[int, ...], width: int
) -> None:
    if found.rotated_boxes is None:
        pen.rectangle(_corners(found, row), outline=colour, width=width)
        return
    corners = np.nan_to_num(found._shapes[row].corners[0]).clip(-_FARTHEST, _FARTHEST)
    # Past the first corner again, so that it too is rounded off.
    pen.line(corners[[0, 1, 2, 3, 0, 1]].ravel().tolist(), colour, width, joint="curve")


def _dots(pen: ImageDraw.ImageDraw, points: Pixels, radius: float, colour: Colour) -> None:
    for x, y, _ in points:
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour, "white")


def _tinted(pixels: Pixels, found: Detections, colours: list[Colour]) -> Image.Image:
    """Each pixel takes the best mask over it, so that a crowd does not paint the picture out."""
    canvas, free = visible(pixels), np.ones(pixels.shape[:2], bool)
    for row in range(len(found)) if found.masks is not None else ():
        window, chances = found._mask_window(row)
        inside = (chances > 0.5) & free[window]
        free[window] &= ~inside
        around = np.pad(inside, 1)
        core = around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:]
        for part, opacity in ((inside & core, _MASK_OPACITY), (inside & ~core, 1)):
            blend = np.arange(256)[:, None] * (1 - opacity) + np.array(colours[row]) * opacity
            canvas[window][part] = blend.astype(np.uint8)[canvas[window][part], [0, 1, 2]]
    return Image.fromarray(canvas)


def visible(pixels: Pixels) -> Pixels:
    """A uint8 RGB copy. A picture with other channels shows its first ones."""
    shown = pixels.take([0, 1, 2] if pixels.shape[2] > 2 else [0, 0, 0], axis=2)
    if shown.dtype == np.uint8:
        return shown
    return np.asarray(np.nan_to_num(shown * 255).clip(0, 255), np.uint8)


def _corners(found: Detections, row: int) -> list[float]:
    box = np.nan_to_num(found.boxes[row])
    return [*np.minimum(box[:2], box[2:]).tolist(), *np.maximum(box[:2], box[2:]).tolist()]


def _colour(label: int) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(label * _GOLDEN % 1, 0.6, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


def _caption(
    pen: ImageDraw.ImageDraw,
    size: tuple[int, int],
    box: list[float],
    text: str,
    colour: Colour,
    taken: list[Box],
) -> None:
    """Above the box, inside it or below it: the first place that covers no better one's caption."""
    points = max(10, round(min(max(size) / 55, max(box[2] - box[0], box[3] - box[1]) / 3)))
    font = fonts.for_text(text, points)
    width, height = pen.textlength(text, font) + 4, round(points * 1.25)
    x = max(0, min(box[0], size[0] - width))
    for y in (box[1] - height, max(box[1], 0), box[3] - height, box[3]):
        place = (x, y, x + width, y + height)
        if 0 <= y <= max(0, size[1] - height) and not any(_meet(place, other) for other in taken):
            taken.append(place)
            pen.rectangle(place, colour)
            pen.text((x + 2, y + height / 2), text, "black", font, anchor="lm")
            return


def _meet(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]
