"""Writes a spec for an ONNX file, from what is certain to what is guessed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from detc import specs
from detc.compiler.common.errors import SpecError
from detc.compiler.common.maxima import MAX_SIDE_OF_ANY_SIZE
from detc.compiler.frontends.described.codes import grid_of
from detc.compiler.frontends.described.columns import Outputs
from detc.compiler.frontends.described.naming import listed
from detc.compiler.frontends.described.translation import translate
from detc.compiler.frontends.interface import Draft, DraftRequest
from detc.compiler.frontends.shared import drafts
from detc.compiler.search.experiments import judges
from detc.compiler.search.experiments.aspects import Aspects
from detc.compiler.search.experiments.bench import with_torch_on_one_thread
from detc.compiler.search.experiments.rounds import Rounds
from detc.compiler.search.experiments.views import View
from detc.compiler.search.file.subject import Subject
from detc.compiler.search.heads.expectations import Expectations
from detc.compiler.search.heads.families import families
from detc.compiler.search.heads.kinship import Kinship
from detc.compiler.search.heads.proposing import Proposer
from detc.compiler.search.notes.comments import comments, header
from detc.compiler.search.notes.experiment import Experiment
from detc.compiler.search.records.candidate import Candidate, Decoder
from detc.compiler.search.records.reading import Reading
from detc.compiler.search.records.writing import values_of
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import DetcError
from detc.runtime.pictures.loading import Pixels, load_picture
from detc.runtime.system.progress import announce

_OTHER_TASKS = ("classify", "semantic", "depth")
_A_PICTURE = Path(specs.__file__).parent / "demo" / "pictures" / "crowd.jpg"
_LARGEST_FRAME = (1080, 1920)
_MOST_OBJECTIONS = 2
_COCOS_CLASSES = 80
_BY_HAND = (
    "Write its `head` by hand: which outputs hold the boxes and the scores, and a formula for how "
    "the boxes are coded. See docs/describing.md"
)


def find_spec(request: DraftRequest, path: Path) -> Draft:
    known = families(request.families)
    try:
        subject = Subject(request, path)
        if subject.export and subject.export.task in _OTHER_TASKS:
            task = subject.export.task
            raise DetcError(f"{path} is for the task `{task}`, not for finding objects")
        # `run` and `verify` will give any warning about these pictures.
        pictures = [
            load_picture(each, subject.channels, lambda _: None) for each in request.pictures
        ]
        announce("Reading the network")
        example = pictures[0] if pictures else _a_picture(subject.channels)
        proposer = Proposer(subject, Kinship(subject, known), example)
        return _draft(Expectations(subject, proposer, known), pictures)
    except SpecError as error:
        raise drafts.without_place(error) from None


def _a_picture(channels: int) -> Pixels:
    return load_picture(_A_PICTURE, 3).take(range(channels), axis=2, mode="wrap")


def _draft(expectations: Expectations, pictures: Sequence[Pixels]) -> Draft:
    subject, proposer = expectations.subject, expectations.proposer
    if not (decoders := proposer.decoders()):
        reasons = list(dict.fromkeys(proposer.objections))[:_MOST_OBJECTIONS]
        why = f" However its columns are read, {' or '.join(reasons)}." if reasons else ""
        gives = listed(proposer.shapes())
        raise DetcError(f"no head fits {subject.path}, which gives {gives}.{why} {_BY_HAND}")
    winner, tried, labels = expectations.of(decoders[0]), None, 0
    if pictures:
        tried, labels = _experiment(expectations, decoders, pictures)
        winner = tried.outcome.winner
    classes = max(_classes(expectations, winner.decoder), labels)
    names = _class_names(subject, winner.decoder, classes)
    values = subject.own_values | {"model.classes": names or classes}
    values |= values_of(winner, _needs_a_layout(expectations, winner, classes))
    if (planes := proposer.masks_of_rows()) and isinstance(winner.decoder.reading, Reading):
        values["head.masks.output"] = planes
    request = subject.request
    spec = _for_any_frame(request, values) or drafts.translated(request, values, translate).spec
    return Draft(
        header(winner.decoder, expectations, tried),
        spec,
        comments(winner, expectations, tried, has_names=bool(names)),
        [tried.summary, *tried.table(expectations)] if tried else [],
        must_compile=True,
    )


def _experiment(
    expectations: Expectations, decoders: Sequence[Decoder], pictures: Sequence[Pixels]
) -> tuple[Experiment, int]:
    """Also gives how many classes the labels that were seen need."""
    request = expectations.subject.request
    originals = [View.whole(number, pixels) for number, pixels in enumerate(pictures)]
    judge = _judge(request, originals)
    expected = judge.expected if isinstance(judge, judges.Sameness) else ()
    rounds = Rounds(expectations, Aspects(expectations.habits), judge, originals, expected)
    with with_torch_on_one_thread():
        outcome = rounds.outcome(decoders)
    found = (np.asarray(rounds.bench.found(outcome.winner, view).labels) for view in originals)
    classes = max(int(labels.max(initial=0)) for labels in found) + 1
    return Experiment(outcome, judge, len(pictures)), classes


def _judge(request: DraftRequest, originals: Sequence[View]) -> judges.Judge:
    if not (answers := request.answers):
        return judges.Consistency(originals)
    given = list(map(answers.of, request.pictures, (view.source for view in originals)))
    if not any(map(len, given)):
        raise DetcError(f"{answers.name} has no object in these pictures: use others")
    if answers.are_exact:
        return judges.Sameness(originals, given, f"their likeness to {answers.name}")
    return judges.AveragePrecision(originals, given, f"AP on {answers.name}")


def _classes(expectations: Expectations, decoder: Decoder) -> int:
    if not decoder.has("labels"):
        return decoder.reading.classes
    names, kin = expectations.subject.names, expectations.kin(decoder)
    return len(names) if names else kin.family.classes if kin else _COCOS_CLASSES


def _class_names(subject: Subject, decoder: Decoder, classes: int) -> list[str] | None:
    names, given = subject.names or [], subject.request.classes
    has_background = (
        isinstance(decoder.reading, Reading) and decoder.reading.scoring.background == "first"
    )
    if has_background and len(names) == classes + 1 and not given:
        names = names[1:]
    if given and len(names) != classes:
        raise DetcError(
            f"{given} has {len(names)} names, and {subject.path} seems to have {classes} classes. "
            "A background is not one of them"
        )
    return names if len(names) == classes else None


def _needs_a_layout(expectations: Expectations, winner: Candidate, classes: int) -> bool:
    """Where a table is as wide as it is long."""
    subject, reading = expectations.subject, winner.decoder.reading
    if not isinstance(reading, Reading):
        return False
    probe = expectations.proposer.probe(reading)
    spec = drafts.drafted(subject.request, subject.own_values | values_of(winner, False))
    grid = grid_of(spec.settings.head, probe.canvas)
    try:
        Outputs(spec, probe.shapes, subject.file.outputs, grid).columns(classes)
    except SpecError:
        return True
    return False


def _for_any_frame(request: DraftRequest, values: drafts.Values) -> Spec | None:
    """So that no picture is shrunk twice. None if the size is known, or the spec needs one."""
    if request.size_is_known and not request.largest:
        return None
    height, width = request.largest or _LARGEST_FRAME
    resizes = drafts.only(values, ("preprocess.resize.fit", "preprocess.resize.height"))
    if drafts.only(values, "head.masks.") or not (resizes or request.largest):
        return None
    if max(height, width) > MAX_SIDE_OF_ANY_SIZE:
        return None
    any_size = values | {"input.max_height": height, "input.max_width": width}
    try:
        return drafts.translated(request, any_size, translate).spec
    except DetcError:
        return None
