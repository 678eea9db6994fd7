"""Finds a detector's weights among a checkpoint's tensors, and puts them in a model."""

import re

from torch import nn

from detc.compiler.frontends.pytorch.checkpoint import Tensors
from detc.compiler.frontends.pytorch.weights import AVERAGED, bare
from detc.compiler.reference.torchvision.held import Held
from detc.runtime.errors import DetcError, first_line

_HEAD = re.compile(r"(.*?)(?<![^.])(rpn\.head|head\.classification_head)\.")


class Ambiguous(DetcError):
    def __init__(self, message: str, keys: list[str]) -> None:
        super().__init__(message)
        self.keys = keys


def find_state(tensors: Tensors, key: str | None = None) -> tuple[Tensors, list[str]]:
    """The detector's state dict, and the key of each detector in the file, the chosen one first."""
    tensors = {bare(name): tensor for name, tensor in tensors.items()}
    prefixes = dict.fromkeys(match[1] for match in map(_HEAD.match, tensors) if match)
    keys = [prefix.rstrip(".") for prefix in prefixes] or _backbone_keys(tensors)
    if key is not None:
        chosen = [found for found in keys if f"{found}.".startswith(bare(f"{key}."))]
    else:
        chosen = [found for found in keys if not AVERAGED.search(found)] or keys
    if len(chosen) != 1:
        count = "more than one detector" if chosen else f"no detector under `{key}`"
        raise Ambiguous(f"the file holds {count}", keys)
    prefix = f"{chosen[0]}.".lstrip(".")
    inner = tuple(f"{other}." for other in keys if other != chosen[0] and other.startswith(prefix))
    state = {
        name.removeprefix(prefix): tensor
        for name, tensor in tensors.items()
        if name.startswith(prefix) and not name.startswith(inner)
    }
    parts = ("backbone.", "rpn.", "roi_heads.", "head.")
    # At the top of a file, tensors such as a best score lie beside the weights.
    state = {name: t for name, t in state.items() if "." in name or name.startswith(parts)}
    return state, [chosen[0], *(other for other in keys if other != chosen[0])]


def is_under(tensors: Tensors, path: str) -> bool:
    return any(bare(name).startswith(bare(f"{path}.")) for name in tensors)


def _backbone_keys(tensors: Tensors) -> list[str]:
    found = [name.partition("backbone.")[0].rstrip(".") for name in tensors if "backbone." in name]
    if not found:
        example = f": its tensors have names like `{next(iter(tensors))}`" if tensors else ""
        raise DetcError(f"the file holds no torchvision detector{example}")
    return list(dict.fromkeys(found))


def load_state(model: nn.Module, state: Tensors) -> str | None:
    """Loads what fits, and describes in a line what does not."""
    expected = model.state_dict()
    names = {bare(name): name for name in expected}
    state = {names.get(name, name): tensor for name, tensor in state.items()}
    if odd := [
        name for name in state if name in expected and state[name].shape != expected[name].shape
    ]:
        theirs, ours = list(state[odd[0]].shape), list(expected[odd[0]].shape)
        return f"`{odd[0]}` is {theirs} in the file and {ours} in the model{_more(odd)}"
    try:
        # A plain dict has no version stamps, so torchvision renames keys from before 0.13.
        missing, extra = model.load_state_dict(state, strict=False)
    except RuntimeError as error:
        _heading, _, details = str(error).partition("\n")
        return first_line(details)
    if missing:
        return f"the file lacks `{missing[0]}`{_more(missing)}"
    # Whatever else is inside the detector's own parts would have changed its answer.
    parts = {name.partition(".")[0] for name in expected}
    extra = [name for name in extra if name.partition(".")[0] in {*parts, "rpn", "head"}]
    return f"the model has no place for `{extra[0]}`{_more(extra)}" if extra else None


def _more(names: list[str]) -> str:
    return f" (and {len(names) - 1} more)" if len(names) > 1 else ""


def load_around(held: Held, tensors: Tensors, key: str) -> None:
    """A wrapper's own tensors may change its answer. `key` is where the detector's lie."""
    prefix = f"{key}.".removesuffix(bare(f"{held.path}."))
    saved = {bare(name).removeprefix(prefix): tensor for name, tensor in tensors.items()}
    for name, held_tensor in held.outer.state_dict().items():
        theirs = saved.get(bare(name))
        is_outside = held.path and not name.startswith(f"{held.path}.")
        if is_outside and theirs is not None and theirs.shape == held_tensor.shape:
            held_tensor.copy_(theirs)
