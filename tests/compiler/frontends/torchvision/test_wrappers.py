import copy

import pytest
import torch
from torch import nn
from torchvision.models.detection import RetinaNet

from detc.compiler import SpecError
from support import zoo
from support.cases import Case


class Holder(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model


class Delegating(Holder):
    def forward(self, images, targets=None):
        return self.model(images, targets)


class Flipping(Holder):
    def forward(self, images):
        return self.model([image.flip(2) for image in images])


class Filtering(Holder):
    def forward(self, images):
        return [{k: v[r["scores"] > 0.3] for k, v in r.items()} for r in self.model(images)]


class OwnLoss(RetinaNet):
    def compute_loss(self, *arguments):
        return {}


class SoftNms(RetinaNet):
    def postprocess_detections(self, *arguments):
        return []


def as_class(kind):
    def change(model):
        model.__class__ = kind
        return model

    return change


def hooked(model):
    model.transform.register_forward_hook(lambda *_: None)
    return model


def patched(model):
    model.transform.normalize = torch.sigmoid
    return model


def retina():
    return copy.deepcopy(zoo.model("retina"))


@pytest.mark.parametrize(
    "wrap",
    [Holder, Delegating, nn.DataParallel, torch.compile, as_class(OwnLoss), nn.Module.double],
    ids=["holder", "delegating", "parallel", "compiled", "subclass", "double"],
)
def test_a_harmless_wrapper_is_seen_through(wrap):
    Case(wrap(retina())).matches()


@pytest.mark.parametrize(
    ("wrap", "words"),
    [
        (Flipping, "Flipping.forward does more than call its `model`"),
        (Filtering, "Filtering.forward does more than call its `model`"),
        (as_class(SoftNms), "SoftNms overrides `RetinaNet.postprocess_detections`"),
        (hooked, "GeneralizedRCNNTransform has a hook on `forward`"),
        (patched, "overrides `GeneralizedRCNNTransform.normalize`"),
        (lambda model: nn.ModuleList([model, retina()]), "holds several detectors"),
        (lambda model: model.backbone, "Backbone is not a torchvision detector"),
    ],
)
def test_a_change_to_what_is_lowered_is_refused_by_name(wrap, words):
    with pytest.raises(SpecError, match=words):
        _ = Case(wrap(retina())).compiled
