"""Writes a spec with all that a model's config and image processor say."""

from pathlib import Path

from detc.compiler.frontends.interface import DraftRequest
from detc.compiler.frontends.shared.drafts import NOTES, relative, spelled_out, translated
from detc.compiler.frontends.transformers.translation import translate

_HEADER = "# Made by `detc init`, from the model's config and image processor.\n\n"


def draft_spec(request: DraftRequest) -> str:
    folder = Path(request.source)
    source = relative(folder, request.output) if folder.is_dir() else request.source
    found = translated(request, {"model.transformers": source}, translate)
    return _HEADER + spelled_out(found.spec, NOTES)
