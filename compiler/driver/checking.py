"""Reads a spec, and holds it to the rules of its frontend and its target too. No torch, no ONNX."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from detc.compiler.common.errors import SpecError
from detc.compiler.frontends.catalog import frontend_for
from detc.compiler.frontends.stages.rules import EVERY_STAGE_IS_SOUND
from detc.compiler.spec.cautions import cautions
from detc.compiler.spec.reading import Reader, parse_spec, read_source
from detc.compiler.spec.rules import RULES, Constraint, Problems
from detc.compiler.spec.spec import Spec
from detc.compiler.spec.vocabulary import OFF
from detc.compiler.targets.catalog import release
from detc.compiler.targets.target import Release
from detc.grammar.diagnostics import Diagnostic
from detc.grammar.source import Source
from detc.runtime.errors import DetcError
from detc.runtime.system.files import PathLike


def read_spec(
    path: PathLike | Source, overrides: Sequence[str] = (), *, live: bool = False
) -> Spec:
    """Raises one `SpecError` with all that is wrong. `live`: the caller brings the model."""
    rules = _rules_for_a_live_model if live else all_rules
    source = path if isinstance(path, Source) else read_source(Path(path))
    return parse_spec(source, overrides, rules)


def diagnose(
    source: Source, overrides: Sequence[str] = (), read: Reader = read_source
) -> list[Diagnostic]:
    """Its errors, or else its warnings."""
    try:
        return cautions(parse_spec(source, overrides, all_rules, read))
    except SpecError as error:
        return list(error.diagnostics)
    except DetcError as error:
        return [Diagnostic(str(error))]


def all_rules(spec: Spec) -> Iterable[Constraint]:
    for_its_target = Constraint(_target, needs=("export.target", "export.chip", "export.precision"))
    return (*RULES, *frontend_for(spec).rules, EVERY_STAGE_IS_SOUND, for_its_target)


def _rules_for_a_live_model(spec: Spec) -> Iterable[Constraint]:
    return (rule for rule in all_rules(spec) if not rule.about_the_model)


def _target(spec: Spec) -> Problems:
    export = spec.settings.export
    try:
        target = release(export.target, export.version)
    except DetcError as error:
        yield spec.at("export.version").problem(str(error), "change or remove this")
        return
    if export.precision == "int8" and "int8" not in target.precisions:
        message = f"{target.target} has no int8 convolutions"
        yield spec.at("export.precision").problem(message, "use `fp16`, or `target = tensorrt`")
    if export.precision == "bf16" and "bf16" not in target.precisions:
        hint = "use `target = openvino`, `tensorrt_rtx`, or `tensorrt` from version 10.15"
        yield spec.at("export.precision").problem(f"{target} has no bf16 convolutions", hint)
    yield from _npu(spec, target) if target.device == "npu" else _no_chip(spec, target)
    if export.opset > target.max_opset:
        hint = "lower it, or name a later `version` of a specific `target`"
        yield spec.at("export.opset").problem(
            f"{target} takes opsets up to {target.max_opset}", hint
        )


def _no_chip(spec: Spec, target: Release) -> Problems:
    if spec.settings.export.chip is not None:
        hint = "remove this, or use `target = qnn` or `rknn`"
        yield spec.at("export.chip").problem(f"{target.target} takes no `chip`", hint)


def _npu(spec: Spec, target: Release) -> Problems:
    export, name = spec.settings.export, target.target
    chips = ", ".join(f'"{chip}"' for chip in target.chips)
    if export.chip is None:
        yield spec.at("export.target").problem(f"{name} needs a `chip`", f"add one of {chips}")
    elif export.chip not in target.chips:
        near = next((chip for chip in target.chips if chip.lower() == export.chip.lower()), None)
        hint = f'write it as "{near}"' if near else f"those with fp16 are {chips}"
        yield spec.at("export.chip").problem(f"detc knows no such chip for {name}", hint)
    if export.precision == "fp32":
        place = spec.at("export.precision" if spec.uses("export.precision") else "export.target")
        yield place.problem(f"{name} has no fp32", "set `precision` to `fp16` or `int8`")
    if export.precision == "fp16" and export.keep_float:
        hint = "remove this. In an `int8` model it keeps layers in fp16"
        yield spec.at("export.keep_float").problem(f"{name} has no fp32 to keep layers in", hint)
    if any(path != OFF for path in (spec.settings.postprocess.each or {}).values()):
        message = f"{name} takes a detector that is one network, and a stage is a second"
        yield spec.at("postprocess.each").problem(
            message, "remove this, or choose another `target`"
        )
