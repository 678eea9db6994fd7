"""Writes a spec with all that a model's config and image processor say."""

from dataclasses import replace
from pathlib import Path

from detc.compiler.frontends.interface import MARK, Draft, DraftRequest, Translation
from detc.compiler.frontends.shared.defaults import fill
from detc.compiler.frontends.shared.drafts import NOTES, cached_commit, relative, translated
from detc.compiler.frontends.transformers.loading import NeedsPrompts
from detc.compiler.frontends.transformers.translation import GivesMasks, translate
from detc.compiler.spec import resources
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import OFF
from detc.runtime.errors import DetcError

_HEADER = "# Made by `detc init`, from the model's config and image processor.\n"


def draft_spec(request: DraftRequest) -> Draft:
    values = {
        "model.transformers": _written(request.source, request),
        "model.processor": request.processor and _written(request.processor, request),
        "model.weights": request.weights and relative(request.weights, request.output),
        "model.weights_key": request.weights_key if request.weights else None,
    }
    notes = dict(NOTES)
    if request.weights and not request.classes:
        notes["model.weights"] = f"{MARK} a checkpoint has no class names. Give them as `classes`."
    spec = translated(request, values, _as_far_as_it_goes).spec
    if spec.settings.postprocess.masks.off:
        notes["postprocess.masks"] = f"{MARK} it has masks too, which detc cannot compile."
    return Draft(_HEADER, _pinned(spec), notes)


def _as_far_as_it_goes(spec: Spec) -> Translation:
    try:
        return translate(spec)
    except GivesMasks:
        return translate(fill(spec, {f"postprocess.masks.{OFF}": True}))
    except NeedsPrompts:
        if not (prompts := resources.class_names(spec)):
            raise DetcError(
                "this model finds what text prompts ask for: give them with `--classes`, one a line"
            ) from None
        model = spec.settings.model.model_copy(update={"prompts": prompts, "classes": None})
        return translate(replace(spec, settings=spec.settings.model_copy(update={"model": model})))


def _written(source: str, request: DraftRequest) -> str:
    return relative(Path(source), request.output) if Path(source).is_dir() else source


def _pinned(spec: Spec) -> Spec:
    model = spec.settings.model
    names = {
        "transformers": _at_its_commit(spec, model.transformers, "config.json"),
        "processor": _at_its_commit(spec, model.processor, "preprocessor_config.json"),
    }
    settings = spec.settings.model_copy(update={"model": model.model_copy(update=names)})
    return replace(spec, settings=settings)


def _at_its_commit(spec: Spec, name: str | None, file: str) -> str | None:
    if name is None or spec.path("model.transformers", name).is_dir():
        return name
    repository, _, revision = name.partition("@")
    commit = cached_commit(repository, file, revision or None)
    return f"{repository}@{commit}" if commit else name
