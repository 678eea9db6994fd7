"""All of a draft's comments."""

import textwrap

from detc.compiler.frontends.described.naming import listed
from detc.compiler.frontends.interface import MARK
from detc.compiler.frontends.shared import drafts
from detc.compiler.search.experiments.aspects import Aspects
from detc.compiler.search.file.subject import Subject
from detc.compiler.search.heads.expectations import Expectations
from detc.compiler.search.heads.kinship import Kin
from detc.compiler.search.notes.experiment import Experiment
from detc.compiler.search.notes.heads import HeadNotes
from detc.compiler.search.notes.steps import StepNotes
from detc.compiler.search.records.candidate import Candidate, Decoder
from detc.compiler.search.records.reading import Reading
from detc.runtime.errors import on_one_line

_WIDTH = 96


def header(decoder: Decoder, expectations: Expectations, tried: Experiment | None) -> str:
    subject, proposer, reading = expectations.subject, expectations.proposer, decoder.reading
    lines = [f"Made by `detc init`. {_on_its_family(expectations.kin(decoder))}"]
    if subject.is_cut:
        lines.append(f"{MARK} an NMS inside it is cut off, and `postprocess` takes its place.")
    else:
        lines.append(f"Its outputs are {listed(proposer.shapes())}.")
    if isinstance(reading, Reading) and (unread := proposer.probe(reading).unread(reading)):
        lines.append(f"{MARK} `head` leaves out {', '.join(f'`{name}`' for name in unread)}.")
    if subject.is_quantised:
        lines.append(
            "The file is quantised. If it finds little or nothing, its scores have been rounded "
            "away: start from the float file, and set `precision = int8`."
        )
    if tried:
        lines.append(tried.summary)
    elif not expectations.is_recorded(decoder):
        lines.append(f"{MARK} it has not been tried on your pictures. For that, give `--images`.")
    return textwrap.indent(_wrapped("\n".join(map(on_one_line, lines))), "# ") + "\n"


def comments(
    winner: Candidate, expectations: Expectations, tried: Experiment | None, *, has_names: bool
) -> dict[str, str]:
    """By the key that each stands above."""
    subject, tried = expectations.subject, tried if tried and tried.is_convincing else None
    steps = StepNotes(winner, expectations, tried)
    notes = (
        steps.on_the_feeding(Aspects(expectations.habits))
        | HeadNotes(winner.decoder, expectations, tried).by_key()
        | steps.on_the_choice()
        | _on_the_frames(subject, winner)
        | _on_the_model(subject, has_names=has_names)
    )
    return drafts.NOTES | {key: _wrapped(text) for key, text in notes.items()}


def _wrapped(text: str) -> str:
    lines = (textwrap.fill(line, _WIDTH, break_long_words=False) for line in text.splitlines())
    return "\n".join(lines)


def _on_its_family(kin: Kin | None) -> str:
    if not kin:
        return "This network is of no family that it knows."
    spec = f"{'' if kin.family.is_the_users else 'specs/families/'}{kin.family.name}.det"
    if not kin.belongs:
        return f"This network is of no family that it knows. The nearest is {spec}."
    source = "the file's own record" if kin.is_recorded else "its graph and its numbers"
    return f"By {source}, this network is like {spec}."


def _on_the_frames(subject: Subject, winner: Candidate) -> dict[str, str]:
    height, width = subject.request.size
    notes = {
        "input.max_height": f"{MARK} it takes frames of any size up to this, and so has a second "
        "input, `image_sizes`.\nDeepStream needs one size. For that, write your own in place of "
        f"these two lines, such as\n`height = {height}` and `width = {width}`."
    }
    recorded, fitting = subject.recorded_size, winner.feeding.fitting
    if subject.multiple and recorded and fitting.way == "fit" and fitting.size != recorded:
        notes["preprocess.resize"] = (
            f"{MARK} this is the size at which Ultralytics' predictor runs such a file. If you "
            f"give it `imgsz`, write that. The file was exported with {list(recorded)}."
        )
    return notes


def _on_the_model(subject: Subject, *, has_names: bool) -> dict[str, str]:
    notes = {
        "model.picture": "The file prepares its picture in a loop. `preprocess` takes its place."
    }
    if not has_names:
        notes["model.classes"] = f'{MARK} their names, with no background: ["cat"] or "names.txt".'
    if subject.channels > 3:
        notes["model.color"] = (
            f"{MARK} `bgr` swaps the first band and the third, as OpenCV does when it reads a file "
            "of one page. `rgb` keeps the file's order."
        )
    if subject.is_quantised:
        notes["export.precision"] = "Leave this as it is. The file's own 8-bit layers stay 8-bit."
    return notes
