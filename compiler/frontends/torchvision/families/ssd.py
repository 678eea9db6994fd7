"""SSD and SSDLite: a softmax over the classes, and the best `top` of each class."""

from collections.abc import Iterator

from torch import Tensor
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.ssd import SSD

from detc.compiler.frontends.shared.defaults import filled
from detc.compiler.frontends.shared.steps import threshold
from detc.compiler.frontends.torchvision.families.dense import Dense
from detc.compiler.frontends.torchvision.families.family import (
    TRANSFORM,
    Measured,
    StockPart,
)
from detc.compiler.program import Step
from detc.compiler.program.postprocess import SoftmaxScores, TopOfClass
from detc.compiler.spec.spec import Spec


class Ssd(Dense):
    kind = SSD
    stock_parts = (
        StockPart("", SSD),
        StockPart("box_coder", BoxCoder),
        TRANSFORM,
    )
    first_label = 1

    def split(self, anchors: int, features: dict[str, Tensor]) -> tuple[int, ...]:
        return (anchors,)  # its levels are never told apart

    def select(self, spec: Spec, measured: Measured) -> Iterator[Step]:
        yield SoftmaxScores(spec.at("model.scores"), self.labels(measured))
        yield threshold(spec)
        yield TopOfClass(spec.at("postprocess.top"), filled(spec.settings.postprocess.top.n))
