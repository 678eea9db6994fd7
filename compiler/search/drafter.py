"""What `detc init` asks first. It imports torch and ONNX only once it is asked for a draft."""

from pathlib import Path

from detc.compiler.frontends.interface import Draft, DraftRequest
from detc.compiler.frontends.pytorch.environment import require_torchvision
from detc.runtime.errors import DetcError


class Search:
    def recognises(self, source: str) -> bool:
        return source.lower().endswith(".onnx") or (
            Path(source).is_dir() and bool(_networks_in(Path(source)))
        )

    def draft(self, request: DraftRequest) -> Draft:
        require_torchvision()
        from detc.compiler.search.finding import find_spec

        path = Path(request.source)
        first, *others = _networks_in(path) if path.is_dir() else [path]
        if others and first.name != "model.onnx":
            raise DetcError(f"{path} has several ONNX files: name one, such as {first}")
        return find_spec(request, first)


def _networks_in(folder: Path) -> list[Path]:
    """optimum's own first, where quantised copies lie beside it."""
    found = [*folder.glob("*.onnx"), *folder.glob("onnx/*.onnx")]
    return sorted(found, key=lambda path: (path.name != "model.onnx", path))
