"""Tries a model's adjustable inputs at values other than the spec's."""

from collections import deque
from dataclasses import replace

from detc.compiler.common.words import count
from detc.compiler.frontends.interface import Translation
from detc.compiler.program import Program
from detc.compiler.verification.compiled.running import ModelUnderTest
from detc.compiler.verification.data.dataset import Dataset
from detc.compiler.verification.data.loading import Loader
from detc.compiler.verification.sides import Sides
from detc.compiler.verification.tally import Tally
from detc.compiler.verification.variants import Variants
from detc.compiler.verification.verdict import Check, Result, Status
from detc.runtime.model import contract

_MOST_PICTURES = 8


def try_other_values(
    wanted: Translation, model: ModelUnderTest, dataset: Dataset, variants: Variants
) -> Result:
    """So few pictures may well leave a doubt, so only a failure counts."""
    sides = Sides(variants.translate(_other_settings(wanted.program)), model)
    tally, few = Tally(sides), Dataset(dataset.pictures[:_MOST_PICTURES], fit=dataset.fit)
    deque(sides.run(Loader(few, model.metadata), few.fit, tally.add), maxlen=0)
    names = " and ".join(f"`{name}`" for name in wanted.program.controls)
    results, totals = tally.results(), tally.totals()
    if failed := [result for result in results if result.status is Status.FAILED]:
        reason = f"with other values for {names}: {failed[0].causes[0]}"
        failures = [failure for result in results for failure in result.failures]
        return replace(Result.of(Check.CONTROLS, reasons=[reason]), failures=failures)
    matches = f"{totals.matched} of {count(totals.detections, 'detection')} match"
    return replace(Result.of(Check.CONTROLS), notes=[f"with other values for {names}, {matches}"])


def _other_settings(program: Program) -> list[str]:
    """As for `--set`. The classes get thresholds on both sides of their own."""
    controls, settings = program.controls, []
    if thresholds := controls.get(contract.THRESHOLDS):
        moved = [0.9 * cut if n % 2 else cut + 0.2 * (1 - cut) for n, cut in enumerate(thresholds)]
        settings.append(f"postprocess.threshold.score={[round(cut, 4) for cut in moved]}")
    if iou := controls.get(contract.IOU):
        other = iou[0] - 0.2 if iou[0] > 0.35 else iou[0] + 0.2
        settings.append(f"postprocess.nms.iou={other:.2f}")
    return settings
