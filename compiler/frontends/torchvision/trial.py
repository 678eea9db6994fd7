"""Judges a user's own code by what it does: runs the model beside its twin, at the spec's size."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.utils.hooks import RemovableHandle

from detc.compiler.frontends.torchvision.families import family_of
from detc.compiler.frontends.torchvision.own_code.changes import Change, Stage
from detc.compiler.frontends.torchvision.own_code.twin import Twins
from detc.compiler.program import Program
from detc.compiler.reference.torchvision.held import Held
from detc.compiler.reference.torchvision.model import TorchvisionReference, departure_of
from detc.compiler.spec.resolved import Selection
from detc.compiler.spec.spec import Spec
from detc.grammar.diagnostics import Diagnostic
from detc.runtime.system.progress import announce

_MOST_MASK_PIXELS = 1 << 27
_BEST_LOGIT, _FAINTEST_SCORE = 5.0, 0.01
_WAYS_ON = {
    Stage.WRAPPER: '`detector = "{path}"` leaves the wrapper out',
    Stage.PICTURES: "say what it does with `normalize`, `resize` and `pad`",
    Stage.DETECTIONS: (
        "say what it does with `nms(agnostic = true)`, `threshold([...])`, `only` or `limit`"
    ),
}


@dataclass(frozen=True)
class _Scores:
    passing: int
    """How many pairs of a row and a class pass the threshold."""
    shared: float = 0
    """How much of a row's logits its classes have in common."""


def judge_own_code(
    spec: Spec, program: Program, twins: Twins, reference: TorchvisionReference
) -> list[Diagnostic]:
    """Raises if it changes the answer, and else gives a warning that names it."""
    if not twins.changes:
        return []
    announce("Trying the model's own code")
    place = spec.at("model.factory")
    named = ", and ".join(change.description for change in twins.changes)
    if departed := next(_departures(spec, program, twins, reference), None):
        message = f"{named}: {departed}, and detc would leave that out"
        raise place.error(message, _ways_on(spec, twins.own, twins.changes))
    message = f"{named}: that changed no detection in a trial, so detc leaves it out"
    return [place.warning(message, "`detc verify` runs it on your pictures")]


def _ways_on(spec: Spec, own: Held, changes: list[Change]) -> str:
    stages = {change.stage for change in changes}
    if Stage.WRAPPER in stages:
        stages.add(Stage.DETECTIONS)
    path = ".".join(filter(None, (spec.settings.model.detector, own.path)))
    return ", or ".join(way.format(path=path) for stage, way in _WAYS_ON.items() if stage in stages)


def _departures(
    spec: Spec, program: Program, twins: Twins, reference: TorchvisionReference
) -> Iterator[str]:
    own, stock = reference.configured(twins.own), reference.configured(Held(twins.stock))
    limit = _limit(spec, program)
    for detector in (own.detector, stock.detector):
        getattr(detector, "roi_heads", detector).detections_per_img = limit
    for picture, scores in zip(_pictures(program), _rounds(limit), strict=True):
        with ExitStack() as stack:
            for detector in (own.detector, stock.detector):
                stack.enter_context(_spreading_scores(detector, scores))
            with torch.no_grad(), twins.unpatched():
                (answer,) = stock.detector([picture])
            if departed := departure_of(own, picture, answer):
                yield departed


def _rounds(limit: int) -> list[_Scores]:
    """Few, so that weak ones are among the results. Then a crowd. Then rows of several classes."""
    return [_Scores(max(2, limit // 2)), _Scores(20 * limit), _Scores(2 * limit, shared=3)]


def _limit(spec: Spec, program: Program) -> int:
    """torchvision pastes every mask, and a large frame has no room for many."""
    limit, region = Selection.of(spec).limit, program.geometry.region
    room = max(2, _MOST_MASK_PIXELS // (region.height * region.width))
    return min(limit, room) if program.masks else limit


def _pictures(program: Program) -> Iterator[Tensor]:
    """Noise with detail at several scales. Where sizes vary, the last is a smaller one."""
    region, frame = program.geometry.region, program.input
    sizes = [(region.height, region.width)] * 3
    if frame.any_size:
        sizes[-1] = math.ceil(region.height / 2), math.ceil(region.width / 3)
    generator = torch.Generator().manual_seed(0)
    for size in sizes:
        noise = (torch.rand(1, frame.channels, n, n, generator=generator) for n in (4, 16, 64))
        yield torch.cat([interpolate(coarse, size, mode="bilinear") for coarse in noise]).mean(0)


def _spreading_scores(detector: Any, scores: _Scores) -> RemovableHandle:
    """A trained model finds nothing in noise, so its logits are stretched until some pass."""
    family = family_of(detector)
    threshold = max(getattr(detector, "roi_heads", detector).score_thresh, _FAINTEST_SCORE)
    spread = partial(_spread, scores=scores, threshold=threshold, first=family.first_label)

    def hook(module: object, inputs: object, outputs: Any) -> Any:
        if isinstance(outputs, dict):
            return outputs | {"cls_logits": spread(outputs["cls_logits"])}
        return spread(outputs[0]), *outputs[1:]

    classifier: nn.Module = detector.get_submodule(family.classifier)
    return classifier.register_forward_hook(hook)


def _spread(logits: Tensor, *, scores: _Scores, threshold: float, first: int) -> Tensor:
    """[...,N,C]. Each class gets a like share, and a background's logit becomes 0."""
    real = logits[..., first:]
    if real.shape[-2] < 2:
        return logits
    standard = (real - real.mean(-2, keepdim=True)) / real.std(-2, keepdim=True).clamp(1e-6)
    standard = standard + scores.shared * standard.sum(-1, keepdim=True)
    best = standard.flatten().topk(min(scores.passing + 1, standard.numel())).values
    low = min(float(torch.logit(torch.tensor(threshold))), _BEST_LOGIT - 1)
    share = (standard - best[-1]) / (best[0] - best[-1]).clamp(1e-3)
    stretched = low + (_BEST_LOGIT - low) * share + 0.01  # where all tie, all pass
    return torch.cat([torch.zeros_like(logits[..., :first]), stretched], -1)
