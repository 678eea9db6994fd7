"""Runs a torch network again with other choices forced on each top-k inside it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from detc.compiler.reference import Array
from detc.compiler.reference.interface import Scorer


class _Forcing(TorchFunctionMode):
    """A top-k whose indices go unused has no picks, so each is known by its result's shape."""

    def __init__(self, picks: list[Array]) -> None:
        super().__init__()
        self._picks = picks
        self.scores: list[Array] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func not in (torch.topk, Tensor.topk) or len(self.scores) == len(self._picks):
            return result
        scores, picks = args[0], torch.tensor(self._picks[len(self.scores)]).long()
        if (
            scores.shape[:-1] != result.indices.shape[:-1]
            or picks.numel() != result.indices.numel()
        ):
            return result
        self.scores.append(scores.reshape(*picks.shape[:-1], -1).numpy())
        picks = picks.reshape(result.indices.shape)
        return torch.return_types.topk((scores.gather(-1, picks), picks))


@dataclass(frozen=True)
class TorchTops:
    predict: Callable[[], Scorer]

    def replay(self, picks: list[Array]) -> tuple[Scorer, list[Array]]:
        with _Forcing(picks) as forcing:
            head = self.predict()
        return head, forcing.scores
