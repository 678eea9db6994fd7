"""`detc init`: gathers the pictures and any answers, asks a frontend for a draft, and runs it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from detc.compiler.common.errors import SpecError, TargetError
from detc.compiler.common.maxima import MAX_SIDE
from detc.compiler.common.quiet import quiet
from detc.compiler.driver.checking import all_rules
from detc.compiler.driver.compiled import Compiled
from detc.compiler.driver.evidence import Evidence, gather
from detc.compiler.frontends.catalog import drafter_for, frontend_for
from detc.compiler.frontends.interface import MARK, Answers, Draft, DraftRequest
from detc.compiler.frontends.shared import drafts
from detc.compiler.frontends.shared.defaults import fill
from detc.compiler.reference import Rows
from detc.compiler.search.drafter import Search
from detc.compiler.spec import resources
from detc.compiler.spec.reading import parse_spec
from detc.compiler.targets.catalog import release
from detc.compiler.verification.data.coco import Annotations, Instance
from detc.compiler.verification.data.dataset import Dataset
from detc.compiler.verification.evaluation.pipeline import predicted
from detc.grammar.source import Source
from detc.runtime.errors import DetcError
from detc.runtime.pictures.loading import Pixels, is_deep, size_of
from detc.runtime.results.boxes import Upright
from detc.runtime.system.listing import find_pictures

_MOST_PICTURES = 16


@dataclass(frozen=True)
class Checks:
    """What a draft can be judged by, the most telling first."""

    reference: str | None = None
    predictions: Path | None = None
    annotations: Path | None = None


@dataclass(frozen=True)
class Drafted:
    text: str
    evidence: Sequence[str]
    compiled: Compiled | None


def with_pictures(request: DraftRequest, folder: Path, warn: Callable[[str], None]) -> DraftRequest:
    """With their commonest size, and an even sample of them."""
    sizes = {}
    for path in find_pictures([folder]):
        try:
            sizes[path] = size_of(path)
        except DetcError as error:
            warn(f"warning: {error}")
    if not sizes:
        raise DetcError(f"none of the pictures in {folder} could be read")
    counts = Counter(sizes.values())
    largest = max(height for height, _ in counts), max(width for _, width in counts)
    if max(largest) > MAX_SIDE:
        raise DetcError(f"a side is over {MAX_SIDE:,}: choose a tile's size, for `run --fit tile`")
    return replace(
        request,
        size=counts.most_common(1)[0][0],
        size_is_known=True,
        largest=largest if len(counts) > 1 else None,
        pictures=list(sizes),
        is_deep=is_deep(next(iter(sizes))),
    )


def draft(request: DraftRequest, checks: Checks, *, compiles: bool) -> Drafted:
    """`compiles` asks for the compiled model, even where the frontend sees no need."""
    request, verifying = _with_answers(request, checks)
    found = drafter_for(request.source, Search()).draft(request)
    if (request.weights or request.processor) and not found.spec.settings.model.transformers:
        raise DetcError("`--weights` and `--processor` are only for a transformers model")
    if request.families and not found.spec.settings.model.onnx:
        raise DetcError("`--families` is only for an ONNX file")
    found = replace(found, spec=fill(found.spec, verifying))
    compiled = None
    try:
        if compiles or found.must_compile:
            found, compiled = _compiled(found, request.output)
    except SpecError as error:
        raise DetcError(f"the best spec does not compile: {drafts.without_place(error)}") from None
    return Drafted(_text(found), found.evidence, compiled)


def _text(found: Draft) -> str:
    return f"{found.header}\n{drafts.spelled_out(found.spec, found.notes)}"


def _compiled(found: Draft, output: Path) -> tuple[Draft, Compiled]:
    from detc.compiler.driver.pipeline import compile_and_try

    spec = parse_spec(Source(str(output), _text(found), output.parent), rules=all_rules)
    try:
        with quiet():
            return found, compile_and_try(frontend_for(spec).translate(spec, None))
    except TargetError as error:
        if release(spec.settings.export.target).backend is not None:
            raise
        note = (
            f"{MARK} `portable` does not take it: {' '.join(error.diagnostics[0].message.split())}"
        )
        on_a_cpu = fill(found.spec, {"export.target": "onnxruntime"})
        return _compiled(
            replace(found, spec=on_a_cpu, notes={**found.notes, "export.target": note}), output
        )


def _with_answers(request: DraftRequest, checks: Checks) -> tuple[DraftRequest, drafts.Values]:
    """Also gives the `verify` block that keeps those checks."""
    own_code = [f"verify.reference={checks.reference}"] if checks.reference else []
    spec = parse_spec(Source("", ""), own_code, rules=lambda _: ())
    dataset = gather(spec, Evidence(request.pictures, checks.annotations, checks.predictions))
    verifying = {"verify.reference": checks.reference}
    if (function := resources.reference(spec)) and isinstance(function.where, Path):
        file = drafts.relative(function.where, request.output)
        verifying["verify.reference"] = f"{file}:{function.name}"
    if checks.annotations:
        verifying["verify.annotations"] = drafts.relative(checks.annotations, request.output)
    pictures = list(request.pictures)
    if isinstance(labels := dataset.annotations, Annotations) and not dataset.pipeline:
        pictures = [path for path in pictures if labels.find(path)] or pictures
    places = np.linspace(0, len(pictures) - 1, min(len(pictures), _MOST_PICTURES)).round()
    sample = [pictures[int(place)] for place in places]
    return replace(request, pictures=sample, answers=_answers(dataset)), verifying


def _answers(dataset: Dataset) -> Answers | None:
    pipeline, saved, labels = dataset.pipeline, dataset.predictions, dataset.annotations

    def image_id(path: Path) -> int | str | None:
        image = labels.find(path) if isinstance(labels, Annotations) else None
        return image.id if image else None

    def annotated(path: Path, pixels: Pixels) -> Rows:
        if isinstance(labels, Annotations):
            its_id = image_id(path)
            objects = [] if its_id is None else labels.instances.get(its_id, [])
            return _rows([each for each in objects if not each.iscrowd])
        assert labels is not None
        return _rows(labels.objects(path, (len(pixels), pixels.shape[1]), has_keypoints=False))

    if pipeline:
        return Answers(
            f"`{pipeline.name}`", lambda _, pixels: predicted(pipeline, pixels).rows, True
        )
    if saved:
        return Answers(Path(saved.path).name, lambda p, _: _rows(saved.find(p, image_id(p))), True)
    return Answers(Path(labels.path).name, annotated, False) if labels else None


def _rows(instances: Sequence[Instance]) -> Rows:
    corner, size = np.split(np.reshape([each.bbox for each in instances], (-1, 4)), 2, axis=1)
    scores = np.array([getattr(each, "score", 1.0) for each in instances])
    labels = np.array([each.category_id for each in instances], int)
    return Rows(Upright(np.c_[corner, corner + size]), scores, labels)
