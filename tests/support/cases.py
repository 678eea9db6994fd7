"""A spec with its model, compiled once and checked through the public assertions."""

import tempfile
from functools import cache, cached_property
from pathlib import Path

from detc.compiler import compile, testing, verify
from detc.compiler.driver.job import Job
from detc.compiler.targets.catalog import TARGETS
from detc.runtime import Detector
from detc.runtime.model.stored import from_proto
from detc.runtime.runners import open_runner
from support import zoo
from support.pictures import HEIGHT, WIDTH, picture

ROOT = Path(__file__).parents[2]


def shipped(name):
    """The spec of that name, in whichever folder of specs/ it is."""
    (path,) = (ROOT / "specs").rglob(f"{name}.det")
    return path


DEMO = ROOT / "specs" / "demo.det"
DEMO_PICTURES = ROOT / "specs" / "demo" / "pictures"


# Those that run a whole model. An NPU runs only its network.
WHOLE_TARGETS = {name: each for name, each in TARGETS.items() if each.at(None).device != "npu"}


def few_rounds(family):
    """Enough for the zoo. An engine's build time grows with the unrolled rounds."""
    blocks = ["postprocess", *["proposals"] * (family in ("faster", "mask", "keypoint"))]
    return [f"{block}.nms.rounds=10" for block in blocks]


class Case:
    """`model` is a module, a family of the zoo, or None. `settings` are as for `--set`."""

    def __init__(self, model, *settings, text=None):
        self._folder = tempfile.TemporaryDirectory()
        self.model = zoo.model(model) if isinstance(model, str) else model
        self.settings = settings
        self.spec = Path(self._folder.name, "case.det")
        self.spec.write_text(text or f"input {{ height = {HEIGHT} width = {WIDTH} }}\n")

    @cached_property
    def program(self):
        return Job(self.spec, self.model, self.settings).translation.program

    @cached_property
    def compiled(self):
        return compile(self.spec, self.model, overrides=self.settings)

    @cached_property
    def path(self):
        self.compiled.save(path := self.spec.with_suffix(".onnx"))
        return path

    @cached_property
    def stored(self):
        return from_proto(self.compiled.proto)

    @cached_property
    def detector(self):
        return Detector(self.path)

    @cached_property
    def run(self):
        """Tensors in, tensors out."""
        return open_runner(self.stored).run

    @property
    def ops(self):
        return {node.op_type for node in self.compiled.proto.graph.node}

    def pictures(self, count=2):
        form = self.stored.metadata.input
        return [picture(seed, form.height, form.width, form.channels) for seed in range(count)]

    def verify(self, pictures=None, **options):
        """Random weights find no objects, so a description is trusted unless a setting says not."""
        options = self._options(pictures) | options
        options["overrides"] = ["verify.description=trusted", *options["overrides"]]
        return verify(self.spec, self.model, **options)

    def matches(self, pictures=None, **options):
        """With detections to compare, and with no bound hit."""
        report = testing.assert_matches(self.spec, self.model, **self._options(pictures) | options)
        assert report.limits_hit == 0, report
        return report

    def sound(self, pictures=None):
        testing.assert_static(self.compiled)
        testing.assert_legal(self.compiled)
        testing.assert_builds(self.compiled, "tensorrt_rtx")
        return self.matches(pictures)

    def _options(self, pictures):
        images = self.pictures() if pictures is None else pictures
        return {"compiled": self.compiled, "images": images, "overrides": self.settings}


@cache
def shared(family, *settings):
    return Case(family, *settings)


@cache
def demo(*settings):
    return Case(None, *settings, text=f'extend "{DEMO.as_posix()}"\n')
