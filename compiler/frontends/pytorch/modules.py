"""From what a user's code gave to a module that is detc's to change."""

from torch import jit, nn

from detc.compiler.common.copying import private_copy
from detc.compiler.common.places import Place
from detc.compiler.spec.spec import Spec
from detc.grammar.diagnostics import suggest
from detc.runtime.errors import first_line


def chosen_module(spec: Spec, loaded: object, place: Place) -> nn.Module:
    """What `detector` names, or else all that was loaded. `place` is where that came from."""
    if path := spec.settings.model.detector:
        place = spec.at("model.detector")
        for name in path.split("."):
            loaded = _child(loaded, name, place)
    if not isinstance(loaded, nn.Module):
        raise place.error(f"a model is a torch module, not a {type(loaded).__name__}")
    if isinstance(loaded, jit.ScriptModule):
        hint = "pass the model before scripting"
        raise place.error("a TorchScript module hides its settings", hint)
    # Containers that only distribute or compile a module hold state that does not copy.
    while _is_container(loaded):
        loaded = next(loaded.children())
    return loaded


def on_the_cpu(module: nn.Module, place: Place) -> nn.Module:
    """A copy in float32 and in evaluation mode."""
    try:
        return private_copy(module).cpu().float()
    except Exception as error:
        message = f"{type(module).__name__} cannot be copied: {first_line(error)}"
        raise place.error(
            message, "remove what holds that, or step inside with `detector`"
        ) from error


def _is_container(module: nn.Module) -> bool:
    distributes = isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel)
    return distributes or hasattr(module, "_orig_mod")


def _child(owner: object, name: str, place: Place) -> object:
    if hasattr(owner, name):
        return getattr(owner, name)
    known = [child for child, _ in owner.named_children()] if isinstance(owner, nn.Module) else []
    raise place.error(f"{type(owner).__name__} has no `{name}`", suggest(name, known))
