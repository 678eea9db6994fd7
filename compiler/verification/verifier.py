"""Runs every check that a verification calls for, and makes the report."""

from dataclasses import replace

from detc.compiler.common.quiet import quiet
from detc.compiler.frontends.interface import Translation
from detc.compiler.verification.adjusting import try_other_values
from detc.compiler.verification.compiled import identity, staleness
from detc.compiler.verification.compiled.migrations import migrated
from detc.compiler.verification.compiled.running import ModelUnderTest
from detc.compiler.verification.data.dataset import Dataset
from detc.compiler.verification.data.loading import Loader
from detc.compiler.verification.evaluation.evaluator import Evaluator
from detc.compiler.verification.reporting.report import Report
from detc.compiler.verification.row_values import RowValues, row_fields
from detc.compiler.verification.sides import Compared, Sides
from detc.compiler.verification.stages.checking import StageTally, judge_stages
from detc.compiler.verification.tally import Tally, parts_of
from detc.compiler.verification.variants import Variants
from detc.compiler.verification.verdict import Check, Question, Result, Status, decide, part_for
from detc.runtime.jobs.finder import require_tileable
from detc.runtime.model import contract
from detc.runtime.model.stored import StoredModel
from detc.runtime.pictures.inputs import fit_for
from detc.runtime.runners.options import Options
from detc.runtime.system.progress import announce


def verify_model(
    wanted: Translation,
    model: StoredModel,
    dataset: Dataset,
    variants: Variants,
    *,
    backend: str | None,
    options: Options | None,
    name: str,
) -> Report:
    model = replace(model, metadata=migrated(model.metadata, wanted))
    identity.require_same_contract(wanted, model.metadata)
    if dataset.fit == "tile":
        require_tileable(model.metadata)
    else:
        fit_for(model.metadata, dataset.fit)  # it refuses here, and not for each picture
    announce("Loading the compiled model")
    with quiet():
        return _verified(wanted, ModelUnderTest(model, backend, options), dataset, variants, name)


def _verified(
    wanted: Translation, model: ModelUnderTest, dataset: Dataset, variants: Variants, name: str
) -> Report:
    sides, pictures = Sides(wanted, model), Loader(dataset, model.metadata)
    tally, evaluator = Tally(sides), Evaluator(sides, dataset)
    given = wanted.spec.settings.verify
    stages = [StageTally(stage, model.metadata, given) for stage in wanted.stages]
    row_values = RowValues(sides, dataset.pipeline)

    def watch(compared: Compared) -> None:
        tally.add(compared)
        row_values.add(compared)
        for stage in stages:
            stage.add(compared)
        evaluator.add_input(compared)

    for answers in sides.run(pictures, dataset.fit, watch):
        evaluator.add_picture(answers)

    freshness = staleness.judge(wanted, model.metadata)
    results = [freshness, Result.of(Check.CLASS_NAMES, reasons=wanted.contradictions)]
    results += [*tally.results(), pictures.result()]
    divergence, findings = tally.look_for_the_cause() if _any_failed(results) else (None, [])
    results += [judge_stages(stages)] if stages else []
    results += row_values.results()
    tally.exhibits.crops = [crop for stage in stages for crop in stage.exhibits]
    # A fresh compile says nothing of a stale file.
    evaluated, figures = evaluator.conclude(None if _any_failed([freshness]) else variants)
    results += evaluated
    if model.metadata.controls and not _any_failed(results):
        results.append(try_other_values(wanted, model, dataset, variants))
    return Report(
        **vars(tally.totals()),
        **vars(figures),
        decision=decide(_question(sides, dataset), results),
        model=name,
        reference=wanted.reference.name,
        backend=model.backend,
        simulated=model.options.simulate,
        precision=model.metadata.precision,
        tolerances=sides.allowed.distances,
        mismatch_tolerance=sides.allowed.mismatch,
        is_described=wanted.is_described,
        is_narrowed_by_detc=wanted.program.export.precision != "fp32",
        divergence=divergence,
        stages={stage.name: stage.totals for stage in stages},
        skipped=pictures.skipped,
        general_notes=[*wanted.notes, *model.notes, *findings, *evaluator.notes],
        exhibits=tally.exhibits,
    )


def _any_failed(results: list[Result]) -> bool:
    return any(result.status is Status.FAILED for result in results)


def _question(sides: Sides, dataset: Dataset) -> Question:
    given, model = sides.wanted.spec.settings.verify, sides.metadata
    stages = [part_for(stage.name) for stage in model.stages]
    return Question(
        parts=parts_of(model).union(stages, ["values"] * model.gives(contract.VALUES)),
        has_stages=bool(stages),
        has_row_values=bool(row_fields(model)),
        is_below_fp32=sides.metadata.precision != "fp32",
        has_labels=dataset.annotations is not None,
        has_an_ap_to_reach=given.min_ap is not None or dataset.baseline is not None,
        has_saved_predictions=dataset.predictions is not None,
        has_your_code=dataset.pipeline is not None,
        has_controls=bool(sides.metadata.controls),
        trusts_the_description=given.description == "trusted",
    )
