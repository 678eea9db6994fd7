"""The model's inputs, and the steps from there to the backbone."""

from detc.compiler.graph import FLOAT, INT32, UINT8, Ops, Value
from detc.compiler.lowering.stages import Scene
from detc.compiler.ops import image
from detc.compiler.ops.sizes import clamp_sizes, resized_size
from detc.compiler.planning.plan import Plan
from detc.runtime import contract
from detc.runtime.contract import Limit


def preprocess(op: Ops, plan: Plan) -> tuple[Value, Scene]:
    """The [B,C,H,W] canvas, and the sizes of the pictures on it."""
    form, geometry = plan.input, plan.geometry
    images = op.input(contract.IMAGES, UINT8 if form.dtype == "uint8" else FLOAT, form.shape)
    pictures = image.convert(op, images, form)
    with op.step("preprocess.crop"):
        pictures = image.crop(op, pictures, geometry.region)
    with op.step("preprocess.resize"):
        scene = _scene(op, plan)
    # The two commute, and this way round a large frame is never whole in float.
    pictures = _normalize(op, plan, _resize(op, plan, scene, pictures))
    with op.step("preprocess.pad"):
        if geometry.resized is None:
            pictures = image.blank_outside(op, pictures, scene.resized)
        canvas = image.pad(op, pictures, geometry.canvas)
        if form.dtype == "float32":
            scene.checked(op, canvas)
    op.tap("input", canvas)
    return canvas, scene


def _scene(op: Ops, plan: Plan) -> Scene:
    form, geometry, resize = plan.input, plan.geometry, plan.spec.settings.preprocess.resize
    largest = (geometry.region.height, geometry.region.width)
    if not form.any_size:
        return Scene(
            form.batch, op.constant([largest], FLOAT), op.constant([geometry.extent], FLOAT)
        )
    sizes = op.input(contract.IMAGE_SIZES, INT32, (form.batch, 2)).to(FLOAT)
    source, impossible = clamp_sizes(op, sizes, largest)
    if geometry.resized:
        resized = op.constant([geometry.resized], FLOAT)
    elif resize.min and resize.max:
        resized = resized_size(op, source, largest, short=resize.min, long=resize.max)
    else:
        resized = source
    resized, off_canvas = clamp_sizes(op, resized, geometry.extent)
    return Scene(form.batch, source, resized, limits={Limit.PICTURE_SIZE: impossible | off_canvas})


def _normalize(op: Ops, plan: Plan, pictures: Value) -> Value:
    step, channels = plan.spec.settings.preprocess.normalize, plan.input.channels
    with op.step("preprocess.normalize"):
        mean, std = step.mean or [0.0] * channels, step.std or [1.0] * channels
        return image.normalize(op, pictures, plan.input, mean=mean, std=std)


def _resize(op: Ops, plan: Plan, scene: Scene, pictures: Value) -> Value:
    extent = plan.geometry.extent
    with op.step("preprocess.resize"):
        if plan.spec.is_off("preprocess.resize"):
            return pictures[:, : extent[0], : extent[1]]
        if not plan.input.any_size and pictures.shape[1:3] == extent:
            return pictures
        return image.resize(op, pictures, scene.source, scene.resized, extent)
