"""Writes a spec for an ONNX file, from what is certain to what is guessed."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from detc import specs
from detc.compiler.common.errors import SpecError
from detc.compiler.common.maxima import MAX_SIDE_OF_ANY_SIZE
from detc.compiler.frontends.described.codes import grid_of
from detc.compiler.frontends.described.columns import Outputs
from detc.compiler.frontends.described.naming import listed
from detc.compiler.frontends.described.translation import translate
from detc.compiler.frontends.interface import MARK, Draft, DraftRequest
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
from detc.compiler.search.notes import Experiment, Notes
from detc.compiler.search.records.candidate import Candidate, Decoder
from detc.compiler.search.records.reading import Reading
from detc.compiler.search.records.writing import values_of
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import DetcError, on_one_line
from detc.runtime.pictures.loading import Pixels, load_picture
from detc.runtime.system.progress import announce

_OTHER_TASKS = ("classify", "semantic", "depth")
_A_PICTURE = Path(specs.__file__).parent / "demo" / "pictures" / "crowd.jpg"
_LARGEST_FRAME = (1080, 1920)
_MOST_OBJECTIONS = 2
_COCOS_CLASSES = 80
_COMMENT_WIDTH = 96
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
    aspects = Aspects(expectations.habits)
    winner, tried, labels = expectations.of(decoders[0]), None, 0
    if pictures:
        tried, labels = _experiment(expectations, aspects, decoders, pictures)
        winner = tried.outcome.winner
    notes = Notes(winner, expectations, aspects, tried)
    classes = max(_classes(expectations, winner.decoder), labels)
    names = _class_names(subject, winner.decoder, classes)
    values = subject.own_values | {"model.classes": names or classes}
    values |= values_of(winner, _needs_a_layout(expectations, winner, classes))
    request = subject.request
    spec = _for_any_frame(request, values) or drafts.translated(request, values, translate).spec
    comments = notes.by_key() | _on_the_frames(subject, winner) | _on_the_model(subject, names)
    comments["postprocess.nms"] = f"{comments.get('postprocess.nms', '')}\n{drafts.BOUNDS}".strip()
    return Draft(
        _header(expectations, winner.decoder, tried),
        spec,
        drafts.NOTES | {key: _wrapped(text) for key, text in comments.items()},
        [tried.summary, *notes.table()] if tried else [],
        must_compile=True,
    )


def _experiment(
    expectations: Expectations,
    aspects: Aspects,
    decoders: Sequence[Decoder],
    pictures: Sequence[Pixels],
) -> tuple[Experiment, int]:
    """Also gives how many classes the labels that were seen need."""
    request = expectations.subject.request
    originals = [View.whole(number, pixels) for number, pixels in enumerate(pictures)]
    judge: judges.Judge = judges.Consistency(originals)
    expected = []
    if answers := request.answers:
        given = list(map(answers.of, request.pictures, pictures))
        if not any(map(len, given)):
            raise DetcError(f"{answers.name} has no object in these pictures: use others")
        judge = judges.AveragePrecision(originals, given, f"AP on {answers.name}")
        if answers.are_exact:
            judge, expected = (
                judges.Sameness(originals, given, f"their likeness to {answers.name}"),
                given,
            )
    rounds = Rounds(expectations, aspects, judge, originals, expected)
    with with_torch_on_one_thread():
        outcome = rounds.outcome(decoders)
    found = (rounds.bench.found(outcome.winner, view).labels for view in originals)
    labels = max(int(each.max(initial=0)) for each in found if each is not None) + 1
    return Experiment(outcome, judge, len(pictures)), labels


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


def _on_the_frames(subject: Subject, winner: Candidate) -> dict[str, str]:
    height, width = subject.request.size
    notes = {
        "input.max_height": f"{MARK} it takes frames of any size up to this, and so has a second "
        "input, `image_sizes`. DeepStream needs one size. For that, write your own in place of "
        f"these two lines, such as `height = {height}` and `width = {width}`."
    }
    recorded, fitting = subject.recorded_size, winner.feeding.fitting
    if subject.multiple and recorded and fitting.way == "fit" and fitting.size != recorded:
        notes["preprocess.resize"] = (
            f"{MARK} this is the size at which Ultralytics' predictor runs such a file. If you "
            f"give it `imgsz`, write that. The file was exported with {list(recorded)}."
        )
    return notes


def _on_the_model(subject: Subject, names: list[str] | None) -> dict[str, str]:
    notes = {
        "model.picture": "The file prepares its picture in a loop. `preprocess` takes its place."
    }
    if not names:
        notes["model.classes"] = f'{MARK} their names, with no background: ["cat"] or "names.txt".'
    if subject.channels > 3:
        notes["model.color"] = (
            f"{MARK} `bgr` swaps the first band and the third, as OpenCV does when it reads a file "
            "of one page. `rgb` keeps the file's order."
        )
    if subject.is_quantised:
        notes["export.precision"] = "Leave this as it is. The file's own 8-bit layers stay 8-bit."
    return notes


def _header(expectations: Expectations, decoder: Decoder, tried: Experiment | None) -> str:
    subject, proposer, kin = expectations.subject, expectations.proposer, expectations.kin(decoder)
    lines = ["Made by `detc init`. This network is of no family that it knows."]
    if kin:
        source = "the file's own record" if kin.is_recorded else "its graph and its numbers"
        spec = (
            f"{kin.family.name}.det"
            if kin.family.is_the_users
            else f"specs/families/{kin.family.name}.det"
        )
        likeness = "is like" if kin.belongs else "is of no known family, but nearest to"
        lines = [f"Made by `detc init`. By {source}, this network {likeness} {spec}."]
    if subject.cuts[0] == subject.file.outputs:
        lines.append(f"Its outputs are {listed(proposer.shapes())}.")
    else:
        lines.append(f"{MARK} an NMS inside it is cut off, and `postprocess` takes its place.")
    if isinstance(decoder.reading, Reading) and (
        unread := proposer.probe(decoder.reading).unread(decoder.reading)
    ):
        lines.append(f"{MARK} `head` leaves out {', '.join(f'`{name}`' for name in unread)}.")
    if subject.is_quantised:
        lines.append(
            "The file is quantised. If it finds little or nothing, its scores have been rounded "
            "away: start from the float file, and set `precision = int8`."
        )
    if tried:
        lines.append(tried.summary)
    elif not (kin and kin.is_recorded):
        lines.append(f"{MARK} it has not been tried on your pictures. For that, give `--images`.")
    return textwrap.indent(_wrapped("\n".join(map(on_one_line, lines))), "# ") + "\n"


def _wrapped(text: str) -> str:
    return "\n".join(textwrap.fill(line, _COMMENT_WIDTH) for line in text.splitlines())
