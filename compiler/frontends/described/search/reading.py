"""A candidate's head, as `verify`'s reference would read it."""

from detc.compiler.frontends.described.function import HeadFunction
from detc.compiler.reference.described.head import Reader, StepReader
from detc.compiler.reference.described.network import Raw
from detc.compiler.reference.steps.placing import Size
from detc.compiler.spec import resources
from detc.compiler.spec.spec import Spec


def reader_of(spec: Spec, canvas: Size, classes: int, example: Raw) -> Reader:
    if function := resources.head_function(spec):
        return HeadFunction(spec, function, example, classes).reader
    return StepReader(spec, canvas, classes, list(example))
