"""An R-CNN's MultiScaleRoIAlign modules, as settings for the RoIAlign op."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from detc.compiler.graph import Ops, Value
from detc.compiler.lowering.stages import Scene
from detc.compiler.ops.roi_align import Pooler, Pyramid, flatten_pyramid, roi_align
from detc.compiler.planning.plan import Geometry, Plan, Shapes
from detc.compiler.spec.spec import Spec
from detc.runtime.contract import Limit

Pool = Callable[[Scene, Value], Value]
HEADS = ("box", "mask", "keypoint")

# The cost of a bin grows with the square of this.
_MOST_DEFAULT_SAMPLES = 8


def settle(spec: Spec, heads: Any, geometry: Geometry, shapes: Shapes) -> dict[str, Any]:
    """Has each pooler infer its scales now, as it would on its first picture.

    It compares the features with the picture's size, so on a canvas that is much larger it must be
    shown the canvas.
    """
    on_canvas = geometry.resized is None or spec["preprocess.pad.height"] is not None
    size = geometry.canvas if on_canvas else geometry.resized
    features = {name: torch.zeros(1, 1, *shape[1:]) for name, shape in shapes.features.items()}
    needs = []
    for pooler in _poolers(heads):
        if not set(pooler.featmap_names) & set(features):
            hint = f"the backbone's are {list(features)}"
            raise spec.error("model", f"a pooler wants features {pooler.featmap_names}", hint)
        pooler(features, [torch.zeros(1, 4)], [size])
        if pooler.sampling_ratio <= 0:
            sides = zip(geometry.extent, pooler.output_size, strict=True)
            needs += [math.ceil(side * max(pooler.scales) / bins) for side, bins in sides]
    return {"model.roi_samples": min(max(needs), _MOST_DEFAULT_SAMPLES)} if needs else {}


def _poolers(heads: Any) -> Iterator[Any]:
    return filter(None, (getattr(heads, f"{head}_roi_pool") for head in HEADS))


def describe(module: Any, sample_bound: int | None) -> Pooler:
    mapper = module.map_levels
    # A box is on level k once lvl0 + log2(sqrt(area) / s0) + eps reaches k.
    levels = range(mapper.k_min + 1, mapper.k_max + 1) if len(module.scales) > 1 else ()
    areas = tuple((mapper.s0 * 2 ** (level - mapper.lvl0 - mapper.eps)) ** 2 for level in levels)
    adaptive = module.sampling_ratio <= 0
    samples = sample_bound if adaptive else module.sampling_ratio
    return Pooler(tuple(module.scales), areas, module.output_size, samples or 1, adaptive)


class Pooling:
    """Pools for each head, from one table of features where the heads use the same levels."""

    def __init__(self, op: Ops, plan: Plan, scene: Scene) -> None:
        self._op, self._plan, self._features = op, plan, scene.features
        self._pyramids: dict[tuple[str, ...], Pyramid] = {}

    def __call__(self, head: str) -> Pool:
        """Lays the table out now, since the pooling itself may be inside a Loop."""
        op, step = self._op, f"model.{head}_pool"
        module = getattr(self._plan.model.roi_heads, f"{head}_roi_pool")
        names = tuple(name for name in self._features if name in module.featmap_names)
        pooler = describe(module, self._plan.spec["model.roi_samples"])
        if names not in self._pyramids:
            with op.step(step):
                self._pyramids[names] = flatten_pyramid(
                    op, [self._features[name] for name in names]
                )

        def pool(scene: Scene, boxes: Value) -> Value:
            with op.step(step):
                pooled, short = roi_align(op, self._pyramids[names], boxes, pooler)
            if pooler.adaptive:
                scene.flag(Limit.ROI_SAMPLES, short)
            return pooled

        return pool
