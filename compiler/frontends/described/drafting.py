"""Writes a spec for an ONNX file, from what it records and from what it does on pictures."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from detc import specs
from detc.compiler.common.errors import SpecError
from detc.compiler.common.maxima import MAX_SIDE_OF_ANY_SIZE
from detc.compiler.frontends.described import graphs
from detc.compiler.frontends.described.naming import listed
from detc.compiler.frontends.described.search import aspects, evidence, judges
from detc.compiler.frontends.described.search.bench import Bench
from detc.compiler.frontends.described.search.contest import Contest
from detc.compiler.frontends.described.search.evidence import Experiment
from detc.compiler.frontends.described.search.guessing import Guess, Guesser
from detc.compiler.frontends.described.search.subject import Subject
from detc.compiler.frontends.described.translation import translate
from detc.compiler.frontends.interface import MARK, Draft, DraftRequest
from detc.compiler.frontends.shared import drafts
from detc.compiler.frontends.shared.drafts import Values
from detc.compiler.reference import Rows
from detc.compiler.spec.spec import Spec
from detc.runtime.errors import DetcError, on_one_line
from detc.runtime.pictures.loading import Pixels, load_picture

_OTHER_TASKS = ("classify", "semantic", "depth")
_A_PICTURE = Path(specs.__file__).parent / "demo" / "pictures" / "crowd.jpg"
_THRESHOLD = "postprocess.threshold.score"
_MOST_OBJECTIONS = 3
_LARGEST_FRAME = (1080, 1920)
_BY_HAND = (
    "Write its `head` by hand: which outputs hold the boxes and the scores, and a formula for how "
    "the boxes are coded. See docs/describing.md"
)


def draft_spec(request: DraftRequest, path: Path) -> Draft:
    try:
        return _draft(Subject(request, path))
    except SpecError as error:
        raise drafts.without_place(error) from None


def _draft(subject: Subject) -> Draft:
    request, export = subject.request, subject.export
    if export and export.task in _OTHER_TASKS:
        raise DetcError(f"{subject.path} is for the task `{export.task}`, not for finding objects")
    # `run` and `verify` will give any warning about these pictures.
    pictures = [load_picture(path, subject.channels, lambda _: None) for path in request.pictures]
    guesser = Guesser(subject, pictures[0] if pictures else _a_picture(subject.channels))
    if not (guesses := guesser.guesses()):
        raise _nothing_fits(subject, guesser)
    guess, values, tried = guesses[0], guesses[0].values, None
    notes = evidence.untried_notes(guesses)
    if pictures:
        tried, values = _experiment(subject, guesses, pictures)
        guess = tried.outcome.winner.guess
        notes = tried.notes() if tried.outcome.measure.is_convincing else notes
    names = _class_names(subject, values)
    is_proof = tried is not None and tried.is_proof
    notes |= evidence.unlearned_notes(guess, is_named=bool(names), is_proof=is_proof)
    notes |= _size_note(subject, values)
    values = subject.own_values | values | ({"model.classes": names} if names else {})
    spec = _for_any_frame(request, values) or drafts.translated(request, values, translate).spec
    notes |= _frame_note(request) | _band_note(subject)
    return Draft(
        _header(subject, guesser, guess, tried),
        spec,
        drafts.NOTES | {"postprocess.nms": drafts.BOUNDS} | notes,
        [tried.summary, *tried.table()] if tried else [],
        must_compile=True,
    )


def _for_any_frame(request: DraftRequest, values: Values) -> Spec | None:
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


def _frame_note(request: DraftRequest) -> dict[str, str]:
    height, width = request.size
    return {
        "input.max_height": f"{MARK} it takes frames of any size up to this, and so has a second "
        "input, `image_sizes`. DeepStream needs one size. For that, write your own in place of "
        f"these two lines, such as `height = {height}` and `width = {width}`."
    }


def _band_note(subject: Subject) -> dict[str, str]:
    if subject.channels <= 3:
        return {}
    return {
        "model.color": f"{MARK} `bgr` swaps the first band and the third, as OpenCV does when it "
        "reads a file of one page. `rgb` keeps the file's order."
    }


def _size_note(subject: Subject, values: Values) -> dict[str, str]:
    recorded, fit = subject.recorded_size, values.get("preprocess.resize.fit")
    if subject.fixed_size or not recorded or not fit or tuple(fit) == recorded:
        return {}
    return {
        "preprocess.resize": f"{MARK} this is the size at which Ultralytics' predictor runs such a "
        f"file. If you give it `imgsz`, write that. The file was exported with {list(recorded)}."
    }


def _a_picture(channels: int) -> Pixels:
    return load_picture(_A_PICTURE, 3).take(range(channels), axis=2, mode="wrap")


def _experiment(
    subject: Subject, guesses: Sequence[Guess], pictures: Sequence[Pixels]
) -> tuple[Experiment, Values]:
    request, finer = subject.request, list[aspects.Aspect]()
    judge: judges.Judge = judges.Consistency([(p.shape[0], p.shape[1]) for p in pictures])
    if answers := request.answers:
        expected = list(map(answers.of, request.pictures, pictures))
        if not any(map(len, expected)):
            raise DetcError(f"{answers.name} has no object in these pictures: use others")
        judge = judges.AveragePrecision(expected, f"AP on {answers.name}")
        if answers.are_exact:
            judge = judges.Sameness(expected, f"their likeness to {answers.name}")
            cuts = _thresholds(expected)
            guesses = [replace(own, values=own.values | cuts[0]) for own in guesses]
            finer = [*aspects.FINE, aspects.setting(_THRESHOLD, [c[_THRESHOLD] for c in cuts if c])]
    bench = Bench(subject, judge, pictures)
    outcome = Contest(subject, judge, bench, len(pictures)).among(guesses, finer)
    values = outcome.winner.values
    classes = max(values["model.classes"], bench.highest_label(values) + 1)
    return Experiment(outcome, judge, len(pictures)), values | {"model.classes": classes}


def _thresholds(expected: Sequence[Rows]) -> list[Values]:
    """Round numbers below the lowest score. Code that gives no real scores leaves the family's."""
    scores = np.concatenate([rows.scores for rows in expected])
    if np.ptp(scores) == 0 or not 0 < scores.min() < 1:
        return [{}, *({_THRESHOLD: step / 20} for step in range(4, 19))]
    below = [math.floor(scores.min() * parts) / parts for parts in (20, 100, 1000)]
    return [{_THRESHOLD: cut} for cut in dict.fromkeys(below) if cut > 0] or [{_THRESHOLD: 0.0}]


def _class_names(subject: Subject, values: Values) -> list[str] | None:
    names, classes = subject.names or [], values["model.classes"]
    if values.get("head.scores.background") == "first" and len(names) == classes + 1:
        names = names[1:] if not subject.request.classes else names
    if subject.request.classes and len(names) != classes:
        raise DetcError(
            f"{subject.request.classes} has {len(names)} names, and {subject.path} seems to have "
            f"{classes} classes. A background is not one of them"
        )
    return names if len(names) == classes else None


def _outputs(subject: Subject, guesser: Guesser) -> str:
    raw = guesser.probe(subject.feedings[0], subject.working_size)
    return listed({name: tuple(raw[name].shape) for name in subject.cuts[0]})


def _nothing_fits(subject: Subject, guesser: Guesser) -> DetcError:
    graphs.require_plain(subject.file.name, subject.file.graph, subject.file.place)
    refused = list(guesser.objections.items())[:_MOST_OBJECTIONS]
    reasons = "".join(f" As {family}, {reason}." for family, reason in refused)
    outputs = _outputs(subject, guesser)
    return DetcError(
        f"no known family fits {subject.path}, which gives {outputs}.{reasons} {_BY_HAND}"
    )


def _header(subject: Subject, guesser: Guesser, guess: Guess, tried: Experiment | None) -> str:
    source = (
        "the file's own record" if guess.is_recorded else "the shapes and numbers that it gives"
    )
    lines = [
        f"Made by `detc init`. By {source}, this network is like specs/{guess.family.name}.det."
    ]
    if subject.cuts[0] == subject.file.outputs:
        lines.append(f"Its outputs are {_outputs(subject, guesser)}.")
    else:
        lines.append(f"{MARK} an NMS inside it is cut off, and `postprocess` takes its place.")
    if guess.unread:
        lines.append(f"{MARK} `head` leaves out {', '.join(f'`{name}`' for name in guess.unread)}.")
    if subject.is_quantised:
        lines.append(
            "The file is quantised. If it finds little or nothing, its scores have been rounded "
            "away: start from the float file, and set `precision = int8`."
        )
    if tried:
        lines.append(tried.summary)
    elif not guess.is_recorded:
        lines.append(f"{MARK} it has not been tried on your pictures. For that, give `--images`.")
    wrapped = (part for line in lines for part in textwrap.wrap(on_one_line(line), 98))
    return "".join(f"# {part}\n" for part in wrapped)
