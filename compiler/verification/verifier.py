"""Runs both sides over a stream of pictures."""

import itertools
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from detc.compiler.common.quiet import quiet
from detc.compiler.common.words import count
from detc.compiler.frontends.interface import Translation
from detc.compiler.reference.frames import picture_in
from detc.compiler.spec.schema import Input
from detc.compiler.verification.comparing.comparison import Comparison
from detc.compiler.verification.compiled import identity, staleness
from detc.compiler.verification.compiled.running import ModelUnderTest
from detc.compiler.verification.data.dataset import Dataset
from detc.compiler.verification.data.loading import Loaded, load
from detc.compiler.verification.evaluation.evaluator import Evaluator
from detc.compiler.verification.reporting.report import Report
from detc.compiler.verification.tally import Tally
from detc.runtime.errors import DetcError
from detc.runtime.jobs.finder import OVERLAP, prepared, require_tileable
from detc.runtime.jobs.tiles import detect_in_tiles
from detc.runtime.model import contract
from detc.runtime.model.stored import StoredModel
from detc.runtime.pictures.inputs import Fitted, Tensors, fit_for, pack
from detc.runtime.pictures.loading import Pixels
from detc.runtime.results.detections import Detections, canonical, restore, unpack
from detc.runtime.system.progress import announce


def verify_model(
    wanted: Translation, model: StoredModel, dataset: Dataset, backend: str | None
) -> Report:
    identity.require_same_contract(wanted.program, model.metadata)
    if dataset.fit == "tile":
        require_tileable(model.metadata)
    else:
        fit_for(model.metadata, dataset.fit)  # it refuses here, and not for each picture
    announce("Loading the compiled model")
    with quiet():
        return _Verifier(wanted, ModelUnderTest(model, backend), dataset).run()


def compare_only(wanted: Translation, model: StoredModel, dataset: Dataset, backend: str) -> Report:
    """For a spec that differs from the model's own in the values of its adjustable inputs."""
    with quiet():
        return _Verifier(wanted, ModelUnderTest(model, backend), dataset).run(may_be_stale=False)


class _Verifier:
    def __init__(self, wanted: Translation, model: ModelUnderTest, dataset: Dataset) -> None:
        self._wanted, self._dataset = wanted, dataset
        self._model, self._metadata = model, model.model.metadata
        self._tally = Tally(wanted, model.backend, self._metadata.bounds)
        self._report = self._tally.report
        self._evaluator = Evaluator(wanted, self._metadata, dataset, self._tally)

    def run(self, *, may_be_stale: bool = True) -> Report:
        report, dataset, frame = self._report, self._dataset, self._metadata.input
        if may_be_stale and (stale := staleness.differences(self._wanted, self._metadata)):
            report.reasons.append(f"the model is stale: it was compiled with {'; '.join(stale)}")
        report.reasons += self._wanted.contradictions
        report.notes += filter(None, (dataset.omissions, *self._wanted.notes))
        if self._model.simulated:
            whose = "a GPU's fp16" if report.precision == "fp16" else "bf16"
            report.notes.append(f"{whose} rounding was simulated after each layer")
        elif report.precision == "bf16" and self._model.backend == "openvino":
            report.notes.append(
                "on a CPU without bf16, OpenVINO computes in fp32 and shows no loss"
            )
        fit, done = partial(prepared, about=self._metadata, fit=dataset.fit), 0
        loaded = load(dataset.pictures, frame.channels, fit, report)
        while batch := list(itertools.islice(loaded, 1 if dataset.fit == "tile" else frame.batch)):
            announce("Comparing picture", done + 1, len(dataset.pictures))
            if dataset.fit == "tile":
                self._in_tiles(*batch)
            else:
                self._whole(batch)
            done += len(batch)
        if report.skipped and not done:
            raise DetcError(f"none of the pictures could be read, such as {report.skipped[0]}")
        if dataset.fit == "tile":
            report.note(
                f"{count(done, 'picture')} gave these tiles, and each was compared by itself"
            )
        self._tally.conclude()
        self._evaluator.conclude()
        return report

    def _whole(self, batch: list[Loaded]) -> None:
        compared = self._compared([each.name for each in batch], [each.fitted for each in batch])
        for picture, comparison in zip(batch, compared, strict=True):
            self._evaluator.add_picture(picture, comparison)

    def _in_tiles(self, picture: Loaded) -> None:
        """AP is of the whole picture, with each side's tiles merged as `run` merges them."""
        theirs: list[list[Detections]] = []

        def ours(tiles: list[Fitted]) -> list[Detections]:
            numbers = itertools.count(sum(map(len, theirs)))
            names = [f"{picture.name}, tile {next(numbers)}" for _ in tiles]
            compared = list(self._compared(names, tiles))
            theirs.append([self._evaluator.theirs(each.trace) for each in compared])
            return [restore(each.found, tile) for each, tile in zip(compared, tiles, strict=True)]

        def recorded(tiles: list[Fitted]) -> list[Detections]:
            return list(map(restore, theirs.pop(0), tiles))

        merged = partial(detect_in_tiles, picture.original, self._metadata.input, OVERLAP)
        self._evaluator.add_results(picture, merged(ours), merged(recorded), None)

    def _compared(self, names: list[str], batch: list[Fitted]) -> Iterator[Comparison]:
        frame, reference = self._metadata.input, self._wanted.reference
        feeds = pack(batch, frame, self._wanted.program.controls)
        outputs = canonical(self._model.run(feeds))
        taps = cache(partial(self._model.taps, feeds))

        def taps_of(row: int) -> Tensors:
            return {name: tensor[row] for name, tensor in taps().items()}

        for row, (name, fitted) in enumerate(zip(names, batch, strict=True)):
            pixels = _as_seen(feeds[contract.IMAGES][row], fitted, self._wanted.spec.settings.input)
            comparison = Comparison(
                self._wanted.program,
                reference.name,
                reference.run(pixels),
                unpack(outputs, row, self._metadata, fitted.size),
                self._report.tolerances,
                partial(taps_of, row),
            )
            self._tally.add(name, pixels, comparison, _breaches(outputs, row))
            self._evaluator.add_input(name, pixels, comparison.trace)
            yield comparison


def _as_seen(tensor: Pixels, fitted: Fitted, given: Input) -> Pixels:
    """From the very tensor that the model got. Bytes that went in as floats come back as bytes."""
    height, width = fitted.size
    pixels = picture_in(tensor, given)[:height, :width]
    if fitted.pixels.dtype == np.uint8 and pixels.dtype != np.uint8:
        pixels = np.rint(pixels * 255).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(pixels)


def _breaches(outputs: Tensors, row: int) -> list[str]:
    """Of the contract, whatever the precision."""
    live = outputs[contract.COUNT][row, 0]
    names = [name for name in outputs if name not in (contract.COUNT, contract.LIMITS_HIT)]
    found = [f"`{n}` is not zero past the count" for n in names if outputs[n][row, live:].any()]
    if (np.diff(outputs[contract.SCORES][row, :live]) > 0).any():
        found.append("the rows are not sorted by score")
    return found
