"""One module for each kind of detector: where its settings live, and how its head is lowered."""

from torch import nn

from detc.compiler.families.family import Family
from detc.compiler.families.fcos import Fcos
from detc.compiler.families.rcnn import Rcnn
from detc.compiler.families.retinanet import Retina
from detc.compiler.families.ssd import Ssd

FAMILIES: tuple[Family, ...] = (Rcnn(), Retina(), Fcos(), Ssd())


def family_of(detector: nn.Module) -> Family:
    return next(family for family in FAMILIES if isinstance(detector, family.kind))
