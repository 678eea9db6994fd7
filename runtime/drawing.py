"""Draws detections on their picture."""

import colorsys
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from detc.runtime.detections import Detections
from detc.runtime.pictures import Pixels

Colour = tuple[int, int, int]

_MASK_OPACITY = 0.45
_GOLDEN = 0.618034
# Pillow's own font covers little beyond Latin.
_FONTS = ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf")


def draw(pixels: Pixels, found: Detections) -> Image.Image:
    canvas = _visible(pixels)
    colours = [_colour(int(label)) for label in found.labels]
    worst_first = range(len(found) - 1, -1, -1)
    if found.masks is not None and len(found):
        _tint(canvas, found, colours)
    image = Image.fromarray(canvas.astype(np.uint8))
    pen, line = ImageDraw.Draw(image), max(1, round(max(image.size) / 400))
    for row in worst_first:
        pen.rectangle(_corners(found, row), outline=colours[row], width=line)
        if found.keypoints is not None:
            _dots(pen, found.keypoints[row], line + 1.5, colours[row])
    for row in worst_first:
        text = f"{found.names[row]} {found.scores[row]:.2f}"
        _caption(pen, image.size, _corners(found, row), text, colours[row])
    return image


def _dots(pen: ImageDraw.ImageDraw, points: Pixels, radius: float, colour: Colour) -> None:
    for x, y, _ in points:
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour, "white")


def _tint(canvas: Pixels, found: Detections, colours: list[Colour]) -> None:
    """Each pixel takes the best mask over it, so that a crowd does not paint the picture out."""
    owner = np.full(canvas.shape[:2], -1)
    for row in reversed(range(len(found))):
        owner[found.image_mask(row) > 0.5] = row
    around = np.pad(owner, 1, mode="edge")
    neighbours = (around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:])
    outline = np.any([other != owner for other in neighbours], axis=0)
    inside = owner >= 0
    opacity = np.where(outline, 1, _MASK_OPACITY)[inside, None]
    canvas[inside] += opacity * (np.array(colours)[owner[inside]] - canvas[inside])


def _visible(pixels: Pixels) -> Pixels:
    """Float RGB from 0 to 255. A picture with other channels shows its first ones."""
    scaled = pixels.astype(np.float32) * (1 if pixels.dtype == np.uint8 else 255)
    return np.nan_to_num(scaled[..., [0, 1, 2] if pixels.shape[2] > 2 else [0, 0, 0]]).clip(0, 255)


def _corners(found: Detections, row: int) -> list[float]:
    box = np.nan_to_num(found.boxes[row])
    return [*np.minimum(box[:2], box[2:]).tolist(), *np.maximum(box[:2], box[2:]).tolist()]


def _colour(label: int) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(label * _GOLDEN % 1, 0.6, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


def _caption(
    pen: ImageDraw.ImageDraw, size: tuple[int, int], box: list[float], text: str, colour: Colour
) -> None:
    """Above the box, or inside it where that would leave the picture."""
    points = max(10, round(max(size) / 55))
    font = _font(points)
    width, height = pen.textlength(text, font) + 4, round(points * 1.25)
    x = max(0, min(box[0], size[0] - width))
    y = box[1] - height if box[1] >= height else box[1]
    pen.rectangle((x, y, x + width, y + height), colour)
    pen.text((x + 2, y + height / 2), text, "black", font, anchor="lm")


@cache
def _font(points: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in _FONTS:
        try:
            return ImageFont.truetype(name, points)
        except OSError:
            continue
    return ImageFont.load_default(points)
