"""RetinaNet: independent sigmoids, and the best `top` of each level. Label 0 is a real class."""

from collections.abc import Iterator

from torchvision.models.detection import RetinaNet
from torchvision.models.detection._utils import BoxCoder

from detc.compiler.frontends.shared.defaults import filled
from detc.compiler.frontends.shared.steps import threshold
from detc.compiler.frontends.torchvision.families.dense import Dense
from detc.compiler.frontends.torchvision.families.family import (
    TRANSFORM,
    Measured,
    StockPart,
)
from detc.compiler.program import Step
from detc.compiler.program.postprocess import Only, TopOfLevel
from detc.compiler.spec.spec import Spec


class Retina(Dense):
    kind = RetinaNet
    stock_parts = (
        StockPart("", RetinaNet),
        StockPart("box_coder", BoxCoder),
        TRANSFORM,
    )
    first_label = 0

    def select(self, spec: Spec, measured: Measured) -> Iterator[Step]:
        yield TopOfLevel(spec.at("postprocess.top"), filled(spec.settings.postprocess.top.n))
        yield threshold(spec)
        if measured.only is not None:
            yield Only(spec.at("postprocess.only"), tuple(measured.only))
