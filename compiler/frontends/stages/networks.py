"""Loads a stage's network, and finds out whether it can take all its crops at once."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from detc.compiler.frontends.described.module import load_module
from detc.compiler.frontends.described.naming import meant
from detc.compiler.frontends.described.onnx_file import OnnxFile
from detc.compiler.frontends.described.onnx_source import OnnxSource
from detc.compiler.frontends.described.source import Source
from detc.compiler.frontends.stages import rebatching
from detc.compiler.frontends.stages.reads import written_outputs
from detc.compiler.program import Size
from detc.compiler.reference.described.network import Raw
from detc.compiler.reference.described.onnx_network import OnnxNetwork
from detc.compiler.spec import resources
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import first_line

_TRIAL_CROPS = 3


@dataclass(frozen=True)
class StageNetwork:
    spec: Spec
    source: Source
    crop: Size

    def example(self) -> Raw:
        try:
            return self.source.untouched(self._noise()[:1])
        except Exception as error:
            message = f"the network does not run at {self.crop[0]}x{self.crop[1]}"
            hint = "`resize` to a size that it takes"
            place = self.spec.at("preprocess.resize")
            raise place.error(f"{message}: {first_line(error)}", hint) from error

    def for_a_batch(self, outputs: Sequence[str]) -> Source | None:
        """A form of it that gives each crop of a batch the answer of a single run."""
        crops = self._noise()
        each = [self.source.untouched(crop[None]) for crop in crops]
        for source in self._forms(outputs):
            with suppress(Exception):  # any library's refusal means that this form will not do
                run = source.untouched
                together = run.for_a_batch(crops) if isinstance(run, OnnxNetwork) else run(crops)
                if rebatching.is_as_single_runs(together, each, outputs):
                    return source
        return None

    def _forms(self, outputs: Sequence[str]) -> Iterator[Source]:
        source = self.source
        if not source.takes_one_picture:
            yield source
        if isinstance(source, OnnxSource) and (freed := self._freed(source, outputs)):
            yield freed

    def _freed(self, source: OnnxSource, outputs: Sequence[str]) -> Source | None:
        proto, picture = source.file.proto, source.picture.name
        with suppress(Exception):
            names = rebatching.fixed_results(proto, outputs, picture)
            inner = OnnxNetwork(proto, self.spec, [*names, *(set(outputs) - set(names))])
            shapes = {name: x.shape for name, x in inner.for_a_batch(self._noise()[:1]).items()}
            file = source.file.holding(
                rebatching.with_a_free_batch(proto, outputs, picture, shapes)
            )
            freed = OnnxSource(file, self.spec, self.crop, outputs)
            return None if freed.takes_one_picture else freed
        return None

    def _noise(self) -> Tensor:
        """Each crop has a brightness of its own, since noise alone averages out to one answer."""
        shape = _TRIAL_CROPS, self.spec.settings.input.channels, *self.crop
        generator = torch.Generator().manual_seed(0)
        levels = torch.rand((*shape[:2], 1, 1), generator=generator)
        white = 255 if self.source.takes_bytes else self.spec.settings.model.range or 1
        return white * levels * torch.rand(shape, generator=generator)


def load(spec: Spec, crop: Size) -> StageNetwork:
    if (path := resources.onnx_file(spec)) is None:
        return StageNetwork(spec, load_module(spec, None), crop)
    file = OnnxFile(path, spec.at("model.onnx"))
    written = (one for each in written_outputs(spec).values() for one in each)
    names = [meant(one, file.outputs, file.tensors) for one in written]
    # Where a name is wrong, its error will list every output.
    tensors = list(dict.fromkeys(filter(None, names))) if all(names) else file.outputs
    return StageNetwork(spec, OnnxSource(file, spec, crop, tensors), crop)
