"""What each image processor does, as a spec's defaults."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from detc.compiler.frontends.shared.defaults import Defaults
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import OFF
from detc.runtime.errors import first_line

KEY = "model.transformers"
_BILINEAR, _BICUBIC = 2, 3


@dataclass(frozen=True)
class Kind:
    every_class: bool
    """Sigmoids, and the best pairs of a query and a class. Or else a softmax with a background."""
    most_pairs: int | None = None
    """None for as many as there are queries."""
    multiple: int | None = None
    filter: str = "antialias"
    threshold: float = 0.5
    takes_prompts: bool = False
    """If so, it has sigmoids, and gives each query's best class."""

    @property
    def has_a_background(self) -> bool:
        return not self.every_class and not self.takes_prompts

    def most_rows(self, queries: int, classes: int) -> int:
        return min(self.most_pairs, queries * classes) if self.most_pairs else queries


KINDS = {
    "DetrImageProcessor": Kind(every_class=False),
    "YolosImageProcessor": Kind(every_class=False, multiple=16),
    "ConditionalDetrImageProcessor": Kind(every_class=True, most_pairs=100),
    "DeformableDetrImageProcessor": Kind(every_class=True, most_pairs=100),
    "RTDetrImageProcessor": Kind(every_class=True),
    "RfDetrImageProcessor": Kind(every_class=True, filter="linear"),
    "OwlViTImageProcessor": Kind(every_class=False, threshold=0.1, takes_prompts=True),
    "Owlv2ImageProcessor": Kind(
        every_class=False, filter="owlv2", threshold=0.1, takes_prompts=True
    ),
    "GroundingDinoImageProcessor": Kind(every_class=False, threshold=0.25, takes_prompts=True),
}


def kind_of(spec: Spec, processor: Any) -> Kind:
    if (name := type(processor).__name__) not in KINDS:
        hint = "describe the network with a `factory` and a `head`"
        raise spec.at(KEY).error(f"detc does not know what {name} does", hint)
    return KINDS[name]


def require_a_size_that_it_takes(spec: Spec, processor: Any) -> None:
    """Unless the spec gives the whole size, detc would otherwise make up the part that it lacks."""
    given = spec.settings.preprocess.resize
    if (
        given.off
        or given.height
        or given.fit
        or (given.min and given.max)
        or not processor.do_resize
    ):
        return
    blank = np.zeros((32, 32, spec.settings.input.channels), np.uint8)
    try:
        processor(blank, do_normalize=False, do_pad=False, input_data_format="channels_last")
    except (ValueError, TypeError, KeyError) as error:
        message = f"transformers rejects its own image processor: {first_line(error)}"
        hint = "mend its `size`, or write the `resize` of training in `preprocess`"
        raise spec.at(KEY).error(message, hint) from error


def before_the_network(spec: Spec, processor: Any, kind: Kind) -> Defaults:
    return _statistics(spec, processor) | _resize(spec, processor, kind) | _pad(spec, processor)


def after_the_network(kind: Kind, rows: int) -> Defaults:
    found: Defaults = {
        "postprocess.threshold.score": kind.threshold,
        f"postprocess.nms.{OFF}": True,
        "postprocess.limit.n": rows,
        "postprocess.restore.scale": "actual",
        "postprocess.restore.clip": False,
    }
    return found | {"postprocess.top.n": rows} if kind.every_class else found


def _statistics(spec: Spec, processor: Any) -> Defaults:
    """A spec's are on a scale of 0 to 1, whatever the processor rescales to."""
    white = 255 * processor.rescale_factor if processor.do_rescale else 255
    if (
        not processor.do_normalize
        and math.isclose(white, 1)
        and not spec.uses("preprocess.normalize")
    ):
        return {f"preprocess.normalize.{OFF}": True}
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    channels = spec.settings.input.channels
    return {
        f"preprocess.normalize.{name}": (np.resize(values, channels) / white).tolist()
        for name, values in (("mean", mean), ("std", std))
    }


def _resize(spec: Spec, processor: Any, kind: Kind) -> Defaults:
    given, size = spec.settings.preprocess.resize, dict(processor.size or {})
    if given.off or not (processor.do_resize or given.min or given.height or given.fit):
        return {f"preprocess.resize.{OFF}": True}
    filters = {_BILINEAR: kind.filter} | (
        {_BICUBIC: "bicubic"} if kind.filter == "antialias" else {}
    )
    if processor.resample not in filters and given.filter is None:
        message = f"detc cannot reproduce the image processor's filter {int(processor.resample)}"
        raise spec.at(KEY).error(message, "choose another with `resize(filter = antialias)`")
    if getattr(processor, "do_center_crop", None):
        hint = "turn `do_center_crop` off, since its post-processing does not undo that"
        raise spec.at(KEY).error("the image processor cuts out the picture's middle", hint)
    found: Defaults = {"filter": filters.get(processor.resample)}
    if given.min or given.max or ("shortest_edge" in size and not (given.height or given.fit)):
        found |= {"min": size.get("shortest_edge", 800), "max": size.get("longest_edge", 1333)}
        found |= {"round": "detr"} | ({"multiple": kind.multiple} if kind.multiple else {})
    elif "max_height" in size and not given.height:
        found["fit"] = [size["max_height"], size["max_width"]]
    elif not given.fit:
        found |= {side: size[side] for side in ("height", "width") if side in size}
    return {f"preprocess.resize.{name}": value for name, value in found.items()}


def _pad(spec: Spec, processor: Any) -> Defaults:
    if not (processor.do_pad and processor.pad_size) or spec.settings.preprocess.pad.multiple:
        return {}
    return {f"preprocess.pad.{side}": processor.pad_size[side] for side in ("height", "width")}
