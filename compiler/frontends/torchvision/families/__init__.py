"""One module for each kind of detector: where its settings live, and which steps it is made of."""

from torch import nn

from detc.compiler.frontends.torchvision.families.family import Family
from detc.compiler.frontends.torchvision.families.fcos import Fcos
from detc.compiler.frontends.torchvision.families.rcnn import Rcnn
from detc.compiler.frontends.torchvision.families.retinanet import Retina
from detc.compiler.frontends.torchvision.families.ssd import Ssd

FAMILIES: tuple[Family, ...] = (Rcnn(), Retina(), Fcos(), Ssd())


def family_of(detector: nn.Module) -> Family:
    return next(family for family in FAMILIES if isinstance(detector, family.kind))
