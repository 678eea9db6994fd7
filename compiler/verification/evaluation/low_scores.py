"""The detections that the spec's threshold drops, which COCO's AP counts too.

The model under test cannot give them, so they come from the same spec, compiled once more with a
low threshold. A weaker box never suppresses a better one, so they only add to the model's own.
"""

from collections.abc import Iterator

import numpy as np

from detc.compiler.verification.compiled.running import ModelUnderTest
from detc.compiler.verification.data.dataset import Dataset
from detc.compiler.verification.data.loading import Loader
from detc.compiler.verification.evaluation.accuracy import Found
from detc.compiler.verification.sides import Sides
from detc.compiler.verification.variants import Variants
from detc.runtime.results.detections import Detections

LOWEST_SCORE = 0.001


def below_the_threshold(sides: Sides, dataset: Dataset, variants: Variants) -> Iterator[Found]:
    """For each picture in turn."""
    rules = sides.wanted.reference.rules
    if rules.thresholds.max() <= np.float32(LOWEST_SCORE):
        return

    def dropped(found: Detections) -> Detections:
        return found[found.scores <= rules.threshold_of(found.labels)]

    lowered = variants.translate([f"postprocess.threshold.score={LOWEST_SCORE}"])
    # An engine takes minutes to build, so the twin of one runs on ONNX Runtime.
    backend = None if sides.is_an_engine else sides.backend
    twin = Sides(lowered, ModelUnderTest(variants.compile(lowered), backend, sides.options))
    pictures = Loader(dataset, twin.metadata, "Measuring low scores in picture")
    for answers in twin.run(pictures, dataset.fit, lambda _: None):
        yield {"reference": dropped(answers.theirs), "compiled": dropped(answers.ours)}
