"""Reads what a user's own `forward` returned, however it is packed, and holds it to the twin's."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from detc.compiler.common.rounding import MASK, PIXELS, SCORE

Answer = dict[str, Tensor]
"""One picture's detections, by torchvision's names."""

# No wider than fp32's tolerances: code that only rounds differently changes nothing.
_ROUNDING = {"boxes": PIXELS, "scores": SCORE, "labels": 0, "masks": MASK, "keypoints": PIXELS}
_NEEDED = ("boxes", "scores", "labels")


def departure(returned: object, stock: Answer) -> str | None:
    """How the user's answer differs, if it does. It may leave out masks and keypoints."""
    own = _unpack(returned, stock)
    count = len(stock["scores"])
    if missing := [name for name in _NEEDED if name not in own]:
        return f"it returns no {missing[0]} that detc can find" if count else None
    if len(own["scores"]) != count:
        return f"it gives {len(own['scores'])} detections, where torchvision's code gives {count}"
    if not count:
        return None
    if any(part.numel() != stock[name].numel() for name, part in own.items()):
        return "its results have other shapes"
    own = {name: part.reshape(stock[name].shape) for name, part in own.items()}
    order = _nearest_rows(own, stock)
    for name, part in own.items():
        rows = zip(order, stock[name], strict=True)  # one at a time, since masks are large
        if not all(_is_close(part[row], theirs, _ROUNDING[name]) for row, theirs in rows):
            return f"it gives other {name}"
    return None


def _is_close(own: Tensor, stock: Tensor, rounding: float) -> bool:
    return torch.allclose(own.float(), stock.float(), rtol=0, atol=rounding, equal_nan=True)


def _nearest_rows(own: Answer, stock: Answer) -> list[int]:
    """For each of the twin's rows. The order of rows is no difference."""

    def keys(answer: Answer) -> Tensor:
        return torch.column_stack([answer[name].double() for name in _NEEDED])

    rows: list[int] = torch.cdist(keys(stock), keys(own), p=1).argmin(1).tolist()
    return rows


def _unpack(returned: object, stock: Answer) -> Answer:
    """By name where there is one, and else by shape, in the order returned."""
    leaves = list(_leaves(returned))
    own = {name: leaf for name, leaf in leaves if name in stock and name in _ROUNDING}
    for leaf in (leaf for name, leaf in leaves if name not in stock):
        for name, part in _parts(leaf, stock, has_scores="scores" in own).items():
            own.setdefault(name, part)
    if "scores" in own:
        own["scores"] = own["scores"].flatten()
    return own


def _parts(leaf: Tensor, stock: Answer, *, has_scores: bool) -> Answer:
    for name in ("masks", "keypoints"):
        if name in stock and leaf.dim() > 2 and leaf.shape[-2:] == stock[name].shape[-2:]:
            return {name: leaf}
    if leaf.dim() == 1 or leaf.shape == (1, len(stock["scores"])):
        return {"scores" if leaf.is_floating_point() and not has_scores else "labels": leaf}
    if leaf.shape[-1:] == (6,):
        return {"boxes": leaf[..., :4], "scores": leaf[..., 4], "labels": leaf[..., 5]}
    return {"boxes": leaf} if leaf.shape[-1:] == (4,) else {}


def _leaves(item: object, name: object = None) -> Iterator[tuple[object, Tensor]]:
    if isinstance(item, Tensor):
        yield name, item
    elif isinstance(item, Mapping):
        for key, child in item.items():
            yield from _leaves(child, key)
    elif isinstance(item, list | tuple):
        for child in item:
            yield from _leaves(child, name)
    elif hasattr(item, "__array__"):
        yield name, torch.as_tensor(item)
    elif hasattr(item, "__dict__") and not callable(item):
        yield from _leaves(vars(item))
