"""A user's code is judged by what it does: refused by name, or compiled with a warning."""

import copy
import functools

import pytest
import torch
from torch import nn
from torchvision import ops
from torchvision.models.detection import RetinaNet, roi_heads
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.transform import GeneralizedRCNNTransform

from detc.compiler import SpecError, verify
from detc.compiler.driver.job import Job
from detc.compiler.frontends.torchvision.own_code import twin
from detc.compiler.program.preprocess import Normalize, Resize
from support import zoo
from support.cases import Case, shared
from support.pictures import picture

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*changed no detection")]


class Holder(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model


def wrapper(forward):
    return type("Task", (Holder,), {"forward": forward})


def rows(found, keep):
    return {name: part[keep] for name, part in found.items()}


def filtering(keep):
    return wrapper(lambda self, x: [rows(found, keep(found)) for found in self.model(x)])


def packing(pack):
    return wrapper(lambda self, x: pack(self.model(x)[0]))


class OwnLoss(RetinaNet):
    def compute_loss(self, *arguments):
        return {}


class Summed(RetinaNet):
    def forward(self, images, targets=None):
        result = super().forward(images, targets)
        return sum(result.values()) if self.training else result


class SoftNms(RetinaNet):
    def postprocess_detections(self, *arguments):
        return [rows(found, slice(0)) for found in super().postprocess_detections(*arguments)]


class CalledOddly(RetinaNet):
    def __call__(self, images):
        return super().__call__([image.flip(1) for image in images])


class NoTransform(nn.Module):
    def forward(self, images, targets=None):
        return ImageList(torch.stack(images), [image.shape[1:] for image in images]), targets

    def postprocess(self, result, *sizes):
        return result


def as_class(kind):
    def change(model):
        model.__class__ = kind
        return model

    return change


def setting(path, **attributes):
    def change(model):
        for name, value in attributes.items():
            setattr(model.get_submodule(path), name, value)
        return model

    return change


def hooking(path, hook):
    def change(model):
        model.get_submodule(path).register_forward_hook(hook)
        return model

    return change


def closing_over(model):
    forward = model.forward
    model.forward = lambda images: forward(images)
    return model


def fresh(family="retina"):
    return copy.deepcopy(zoo.model(family))


def translated(model, *settings):
    case, warnings = Case(model), []
    translation = Job(case.spec, model, settings, warn=warnings.append).translation
    return translation, "\n".join(map(str, warnings))


def verified_as(family, model, pictures=None):
    """Against the plain model's file, since the layers are the same."""
    case = shared(family)
    return verify(case.spec, model, compiled=case.compiled, images=pictures or [picture(0)])


@pytest.mark.parametrize("wrap", [Holder, nn.DataParallel, torch.compile, nn.Module.double])
def test_what_only_holds_a_model_is_seen_through(wrap):
    assert translated(wrap(fresh()))[1] == ""
    assert verified_as("retina", wrap(fresh()))


HARMLESS = {
    "delegating": (wrapper(lambda self, x, targets=None: self.model(x, targets)), "Task.forward"),
    "with targets": (wrapper(lambda self, x, targets: self.model(x, targets)), "Task.forward"),
    "a batch": (wrapper(lambda self, batch: self.model(batch.unbind(0))), "Task.forward"),
    "a tuple": (packing(lambda r: (r["labels"], r["boxes"], r["scores"])), "Task.forward"),
    "one table": (
        packing(lambda r: torch.column_stack([r["boxes"], r["scores"], r["labels"]])),
        "Task.forward",
    ),
    "another order": (filtering(lambda r: r["labels"].argsort()), "Task.forward"),
    "an own loss": (as_class(OwnLoss), "OwnLoss overrides `RetinaNet.compute_loss`"),
    "for training": (as_class(Summed), "Summed overrides `RetinaNet.forward`"),
    "with losses": (setting("", eager_outputs=lambda *both: both), "`RetinaNet.eager_outputs`"),
    "a closure": (closing_over, "overrides `RetinaNet.forward`"),
    "watching": (hooking("transform", lambda *_: None), "Transform has a hook on `forward`"),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_code_that_changes_no_detection_is_named_and_left_out(name):
    wrap, words = HARMLESS[name]
    assert words in translated(wrap(fresh()), "postprocess.limit=9")[1]
    assert verified_as("retina", wrap(fresh()))


def test_a_wrapper_may_unpack_masks():
    unpacked = packing(lambda r: (r["boxes"], r["scores"], r["labels"], r["masks"]))
    assert verified_as("mask", unpacked(fresh("mask"))).worst.mask
    binary = packing(lambda r: r | {"masks": r["masks"] > 0.5})
    with pytest.raises(SpecError, match="it gives other masks"):
        translated(binary(fresh("mask")))


def shrinking(self, images):
    return self.model([image[:, ::2, ::2] if image.shape[2] > 64 else image for image in images])


WRAPS = r'(?s)Task.forward wraps the detector: .*`detector = "model"`'
CHANGES = {
    "flipping": (wrapper(lambda self, x: self.model([p.flip(2) for p in x])), WRAPS),
    "a threshold": (filtering(lambda r: r["scores"] > 0.1), WRAPS),
    "the top five": (filtering(lambda r: slice(5)), WRAPS),
    "all but the last": (filtering(lambda r: slice(29)), WRAPS),
    "one class's threshold": (filtering(lambda r: (r["labels"] != 2) | (r["scores"] > 0.5)), WRAPS),
    "other labels": (packing(lambda r: r | {"labels": r["labels"] + 1}), "gives other labels"),
    "shrinking": (wrapper(shrinking), WRAPS),
    "no pictures": (wrapper(lambda self, batch: self.model(batch["x"])), "raises TypeError"),
    "an own NMS": (
        as_class(SoftNms),
        r"(?s)SoftNms overrides `RetinaNet.postprocess_detections`.*nms\(agnostic = true\)",
    ),
    "its call": (as_class(CalledOddly), "CalledOddly overrides `RetinaNet.__call__`"),
    "a hook": (hooking("", lambda _, x, found: found[:0]), "RetinaNet has a hook on `forward`"),
    "a normalize": (
        setting("transform", normalize=torch.sigmoid),
        "overrides `GeneralizedRCNNTransform.normalize`",
    ),
    "two": (lambda model: nn.ModuleList([model, fresh()]), '(?s)several detectors.*detector = "0"'),
    "none": (lambda model: model.backbone, "Backbone is not a torchvision detector"),
    "a namesake": (lambda _: type("RetinaNet", (nn.Module,), {})(), "only shares a name"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_to_the_answer_is_refused_by_name(name):
    wrap, words = CHANGES[name]
    with pytest.raises(SpecError, match=words):
        translated(wrap(fresh()))


def test_a_model_that_finds_nothing_in_noise_is_still_tried_on_detections():
    model = fresh()
    model.head.classification_head.cls_logits.bias.data -= 30
    with pytest.raises(SpecError, match="it gives 5 detections"):
        translated(filtering(lambda r: slice(5))(model))


def test_verify_runs_the_code_that_a_trial_let_through():
    def only_when_dark(self, images):
        return [rows(r, slice(5 if images[0].mean() < 0.3 else None)) for r in self.model(images)]

    report = verified_as("retina", wrapper(only_when_dark)(fresh()), [picture(0), picture(1) // 3])
    assert report.reasons == ["the model's own code changes its answer, in 1 picture"]
    assert "it gives 5 detections" in str(report) and not report.ties


@pytest.mark.parametrize(
    "switch_off",
    [
        setting("transform", normalize=lambda x: x, resize=lambda x, target: (x, target)),
        setting("", transform=NoTransform()),
    ],
)
def test_a_transform_that_is_switched_off_becomes_steps_that_are(switch_off):
    program = translated(switch_off(fresh()))[0].program
    assert program.the(Resize).rule is None and program.the(Normalize).std == (1, 1, 1)
    Case(switch_off(fresh())).matches()


def across_classes(boxes, scores, labels, iou):
    return ops.nms(boxes, scores, iou)


@pytest.mark.parametrize(
    ("owner", "name", "patch"),
    [
        (ops.boxes, "batched_nms", across_classes),
        (ops.boxes, "batched_nms", functools.wraps(ops.batched_nms)(lambda *a: across_classes(*a))),
        (GeneralizedRCNNTransform, "normalize", lambda self, image: image),
        (roi_heads, "maskrcnn_inference", lambda x, labels: [x[:, :1].sigmoid()]),
    ],
)
def test_a_patch_of_torchvision_is_refused_by_name(owner, name, patch, monkeypatch):
    model = fresh("mask" if owner is roi_heads else "retina")
    monkeypatch.setattr(owner, name, patch)
    with pytest.raises(SpecError, match=f"{name}` is patched"):
        translated(model)
    assert vars(owner)[name] is patch


def test_a_patch_that_only_training_meets_is_no_obstacle(monkeypatch):
    monkeypatch.setattr(roi_heads, "fastrcnn_loss", lambda *_: None)
    assert "fastrcnn_loss` is patched" in translated(fresh("mask"))[1]


def test_a_patched_nms_is_described_by_agnostic(monkeypatch):
    model = fresh()
    monkeypatch.setattr(ops.boxes, "batched_nms", across_classes)
    Case(model, "postprocess.nms.agnostic=true").matches()


@pytest.mark.parametrize("family", ["retina", "mask"])
def test_a_patch_that_goes_unseen_is_never_called_a_tie(family, monkeypatch):
    assert shared(family).compiled
    monkeypatch.setattr(ops.boxes, "batched_nms", lambda *given: across_classes(*given[:3], 0.3))
    monkeypatch.setattr(twin, "find_patches", lambda kinds: [])
    report = verified_as(family, fresh(family))
    assert report.verdict == "failed" and "its code was changed" in str(report) and not report.ties


def test_detector_leaves_a_wrapper_out():
    model = Holder(filtering(lambda r: slice(5))(fresh()))
    assert translated(model, "model.detector=model.model")[1] == ""
    with pytest.raises(SpecError, match=r"(?s)Holder has no `modle`.*did you mean `model`"):
        translated(model, "model.detector=modle")


def test_beside_an_averaged_copy_the_plain_model_is_taken():
    model = Holder(fresh())
    model.ema = torch.optim.swa_utils.AveragedModel(zoo.retina())
    plain, warnings = translated(model)
    assert plain.weights_sha256 == translated(fresh())[0].weights_sha256
    assert '`detector = "ema.module"` takes the copy' in warnings
    assert translated(model, "model.detector=ema.module")[0].weights_sha256 != plain.weights_sha256


def scaled():
    model = wrapper(lambda self, x: self.model([p * self.gain for p in x]))(fresh())
    model.register_buffer("gain", torch.tensor(1.0))
    return model


def test_a_wrappers_own_tensors_come_from_the_checkpoint(here):
    torch.save(scaled().state_dict() | {"gain": torch.tensor(0.5)}, "task.pt")
    text = f'model {{ factory = "{__file__}:scaled" weights = "{here}/task.pt" }}'
    with pytest.raises(SpecError, match=WRAPS):
        _ = Case(None, "input.height=75", "input.width=100", text=text).program
