"""From the input tensors to the canvas."""

from detc.compiler.graph import FLOAT, INT32, UINT8, Ops, Value
from detc.compiler.lowering.context import Context
from detc.compiler.lowering.data import Inputs
from detc.compiler.ops import filters, image
from detc.compiler.ops.sizes import clamp_sizes, resized_size
from detc.compiler.program.preprocess import Crop, Input, Normalize, Pad, Resize
from detc.compiler.program.sizes import Scale, Stretch
from detc.runtime import contract
from detc.runtime.contract import Limit
from detc.runtime.metadata import InputFormat


def inputs(op: Ops, frame: InputFormat) -> Inputs:
    images = op.input(contract.IMAGES, UINT8 if frame.dtype == "uint8" else FLOAT, frame.shape)
    sizes = op.input(contract.IMAGE_SIZES, INT32, (frame.batch, 2)) if frame.any_size else None
    return Inputs(images, sizes)


def convert(op: Ops, context: Context, step: Input, given: Inputs) -> Value:
    if given.sizes is not None:
        largest = (step.format.height, step.format.width)
        context.source, impossible = clamp_sizes(op, given.sizes.to(FLOAT), largest)
        context.flag(Limit.PICTURE_SIZE, impossible)
    return image.convert(op, given.images, step.format)


def crop(op: Ops, context: Context, step: Crop, pictures: Value) -> Value:
    context.source = op.constant([(step.region.height, step.region.width)], FLOAT)
    return image.crop(op, pictures, step.region)


def resize(op: Ops, context: Context, step: Resize, pictures: Value) -> Value:
    height, width = step.extent
    any_size = context.program.input.any_size
    if any_size:
        wanted = _size_of_each(op, context, step, pictures.shape[1:3])
        context.resized, off_canvas = clamp_sizes(op, wanted, step.extent)
        context.flag(Limit.PICTURE_SIZE, off_canvas)
    else:
        context.resized = op.constant([step.extent], FLOAT)
    if step.rule is None or (not any_size and pictures.shape[1:3] == step.extent):
        return pictures[:, :height, :width]
    if step.filter != "linear":
        return _in_8_bits(op, pictures, step, context.program.input)
    return image.resize(op, pictures, context.source, context.resized, step.extent)


def _in_8_bits(op: Ops, pictures: Value, step: Resize, frame: InputFormat) -> Value:
    resize = filters.opencv if step.filter == "opencv" else filters.antialias
    if frame.dtype == "uint8":
        return resize(op, pictures, step.extent)
    levels = op.Clip(op.Floor(pictures * (255 / frame.white) + 0.5), 0, 255)
    return resize(op, levels, step.extent) / (255 / frame.white)


def _size_of_each(op: Ops, context: Context, step: Resize, largest: tuple[int, ...]) -> Value:
    match step.rule:
        case Stretch(size):
            return op.constant([size], FLOAT)
        case Scale(short, long):
            return resized_size(op, context.source, largest, short=short, long=long)
        case _:
            return context.source


def normalize(op: Ops, context: Context, step: Normalize, pictures: Value) -> Value:
    return image.normalize(op, pictures, context.program.input, step)


def pad(op: Ops, context: Context, step: Pad, pictures: Value) -> Value:
    if context.program.geometry.resized is None:
        pictures = image.blank_outside(op, pictures, context.resized)
    fill = (step.fill or 0) * context.program.input.white / 255
    return image.pad(op, pictures, step.canvas, step.offset, fill).transpose(0, 2, 3, 1)
