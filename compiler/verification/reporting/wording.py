"""A report in words, for the terminal and for the page."""

from collections.abc import Iterator

from detc.compiler.common.words import count, possessive
from detc.compiler.verification.measures.tolerances import Distances, unit
from detc.compiler.verification.reporting.gathered import Gathered
from detc.compiler.verification.reporting.parts import Fitting, Precision, StageTotals
from detc.compiler.verification.verdict import part_for
from detc.runtime.errors import on_one_line
from detc.runtime.model.backends import place_of

_SHOWN = 5
_MOSTLY, _POINTS = 0.8, 1


def as_text(report: Gathered) -> str:
    lines = [f"{report.verdict}: {headline(report)}", f"  model: {report.model}"]
    lines += [f"  {line}" for line in (*_figures(report), *remarks(report))]
    if not report:
        lines += _failures(report)
    return "\n".join(map(on_one_line, lines))


def headline(report: Gathered) -> str:
    if report.verdict == "inconclusive" and not report.detections:
        return f"there were no detections to compare {_where(report)}"
    if report.verdict == "faithful":
        whose = f" of its {_unchecked(report)}" if report.parts_not_checked else ""
        return f"{_matches(report)}, but nothing outside the spec confirms the description{whose}"
    return _leading_cause(report) or _matches(report)


def _unchecked(report: Gathered) -> str:
    return " and ".join(report.parts_not_checked)


def _how_to_confirm(report: Gathered) -> str:
    if any(part_for(stage) in report.parts_not_checked for stage in report.stages):
        return "for `verified`, give each stage's spec a `verify { reference }` of your own"
    if report.parts_not_checked:
        return f"for `verified`, have `--reference` return the {_unchecked(report)} too"
    return "for `verified`, add `--reference`, `--predictions`, or `--annotations` with a `min_ap`"


def _leading_cause(report: Gathered) -> str | None:
    """Where the count of matches would belie the verdict."""
    if report.verdict == "inconclusive":
        return next(iter(report.doubts), None)
    count_tells = (
        report.precision == "fp32" and report.mismatches and report.matched < report.detections
    )
    return None if count_tells else next(iter(report.reasons), None)


def _where(report: Gathered) -> str:
    place = place_of(report.backend, simulated=report.simulated)
    return f"in {count(report.pictures, 'picture')}, on {place}, in {report.precision}"


def _matches(report: Gathered) -> str:
    theirs = f"{possessive(report.reference)} {count(report.detections, 'detection')}"
    text = f"{report.matched:,} of {theirs} match {_where(report)}"
    explained = report and report.matched < report.detections and not report.mismatches
    return f"{text}, and ties explain the rest" if explained else text


def largest_shown(report: Gathered) -> Distances:
    """A pass may allow a share of mismatches, and counts those apart."""
    return report.worst_match if report else report.worst


def _digits(value: float) -> str:
    """Two, but never rounded up past a tolerance of three."""
    return f"{value:.2g}" if value < 10 else f"{value:.1f}"


def _by_class(classes: dict[str, Precision]) -> str:
    """Those that have lost the most come first, and then the weakest."""

    def loss(ap: Precision) -> float:
        return round(max(ap.reference, ap.baseline or 0) - ap.compiled, 1)

    ranked = sorted(classes.items(), key=lambda item: (-loss(item[1]), item[1].compiled))
    shown = [
        f"{name} {ap.compiled:.1f}" + (f" ({loss(ap):g} lost)" if loss(ap) > 0 else "")
        for name, ap in ranked[:_SHOWN]
    ]
    more = f", and {len(ranked) - _SHOWN} more in `--report`" if len(ranked) > _SHOWN else ""
    return f"box AP at the threshold, by class: {', '.join(shown)}{more}"


def _figures(report: Gathered) -> Iterator[str]:
    compared = bool(report.reasons or report.matched)
    for name, worst in vars(largest_shown(report)).items():
        if compared and (worst or name in ("box", "score")):
            allowed = getattr(report.tolerances, name)
            among = "" if worst == getattr(report.worst, name) else " among the matches"
            figure = f"{_digits(worst)}{unit(name)} (tolerance {allowed:g})"
            yield f"largest {name} difference{among}: {figure}"
    for name, totals in report.stages.items():
        yield _stage(name, totals)
        if totals.own_code_matched is not None:
            yield f"your code for `{name}`: {totals.own_code_matched:,} of {totals.crops:,} match"
        if totals.past_the_limit:
            left_out = count(totals.past_the_limit, "detection")
            yield f"note: the `limit` of `{name}` left {left_out} without its results"
    yield from _average_precisions(report)
    if len(report.ap_by_class) > 1:
        yield _by_class(report.ap_by_class)
    if report.detections:
        for key, bound in report.bounds.items():
            yield f"{key}: needed {bound.used} of {bound.allowed} (suggested: {bound.suggested})"


def _stage(name: str, totals: StageTotals) -> str:
    text = f"stage `{name}`: {totals.matched:,} of {count(totals.crops, 'crop')} match"
    if totals.by_rounding:
        text += f", {totals.by_rounding:,} of them once the crop's rounding is allowed for"
    if totals.other_choices:
        text += f", and {totals.other_choices:,} get another label or text"
    worst = (f"{kind} {_digits(off)}{unit(kind)}" for kind, off in totals.worst.items())
    return f"{text}; largest differences: {', '.join(worst)}" if totals.worst else text


def _average_precisions(report: Gathered) -> Iterator[str]:
    def against(ap: Precision) -> str:
        return f"{ap.compiled:.2f}, against {possessive(report.reference)} {ap.reference:.2f}"

    for name, ap in report.ap.items():
        line = f"{name} AP at the threshold: {against(ap)}"
        if ap.unfitted is not None:
            line += f" on the same fitted pictures, and {ap.unfitted:.2f} on them as they are"
        yield line
        if ap.baseline is not None:
            yield f"{name} AP of {report.baseline}, at its threshold: {ap.baseline:.2f}"
    for name, ap in report.coco_ap.items():
        yield f"COCO's {name} AP, with scores below the threshold too: {against(ap)}"


def _failures(report: Gathered) -> Iterator[str]:
    for failure in report.failures[:_SHOWN]:
        yield f"{failure.picture}:"
        yield from (f"  {problem}" for problem in failure.problems)
    if len(report.failures) > _SHOWN:
        yield "`--json` and `--report` list more pictures"


def remarks(report: Gathered) -> Iterator[str]:
    if report.verdict == "inconclusive" and not report.detections:
        yield "use pictures that show the model's objects, or lower `postprocess.threshold`"
    elif not headline(report).startswith(_matches(report)):
        yield f"compared: {_matches(report)}"
    if report.verdict == "faithful":
        yield _how_to_confirm(report)
    if (moved := report.behaviour) and moved.detections:
        yield f"in close-ups, {moved.followed:,} of {moved.detections:,} move with the picture"
    if changes := report.changes:
        yield (
            f"changes: {changes.lost:,} lost and {changes.gained:,} gained (tolerance: a net "
            f"{changes.net_tolerance:.0%}), with a drift of {changes.drift:.1%} "
            f"(tolerance {changes.drift_tolerance:.0%})"
        )
    if sure := report.confident:
        matching = f"{sure.matched:,} of {sure.detections:,} match, {sure.lost:,} lost or invented"
        yield f"confident detections, from a score of {sure.score:.2f}: {matching}"
    if report.mismatches and report.mismatch_tolerance:
        share = report.mismatches / max(1, report.detections)
        allowed = f"tolerance {report.mismatch_tolerance:.1%}"
        apart = ", not counting ties" if report.ties else ""
        yield f"mismatches: {report.mismatches:,}, or {share:.1%} ({allowed}){apart}"
    yield from (f"tie: {cause} ({count(n, 'picture')})" for cause, n in report.ties.items())
    for whose, evidence in (("saved predictions", report.saved), ("your code", report.own_code)):
        if evidence:
            matches = f"{evidence.matched:,} of {evidence.detections:,} match the spec's model"
            ties = f", with a tie in {count(evidence.ties, 'picture')}" if evidence.ties else ""
            yield f"{whose}: {matches}{ties}"
        if evidence and evidence.whole_pixels:
            yield f"their boxes are in whole pixels, so may be {evidence.tolerances.box:g} px off"
    if fitting := report.fitting:
        yield from _fitting(fitting, report.reference, report.ap.get("box"))
    if padding := report.padding:
        changed = f"{padding.detections - padding.unchanged} of {padding.detections}"
        yield f"padding: the canvas changes {changed} detections, against each picture alone"
    yield from (f"skipped {picture}" for picture in report.skipped)
    yield from (f"note: {note}" for note in report.notes)
    causes = report.reasons or report.doubts
    yield from (f"cause: {cause}" for cause in causes if cause != headline(report))
    if found := report.divergence:
        yield f"first stage to differ: {found.stage}: {found.evidence}"
        yield f"  --> {found.place}: {found.line}"
    if report.reasons and report.is_narrowed_by_detc:
        yield f"`detc tune` finds which layers to keep in float, so that {report.precision} passes"
    if report.would_pass:
        needed = ", ".join(f"{key} = {value:g}" for key, value in report.would_pass.items())
        yield f"to pass, the differences would need: {needed}"


def _fitting(fitting: Fitting, reference: str, ap: Precision | None) -> Iterator[str]:
    yield f"fitting: {count(fitting.pictures, 'picture')} of another size, with `{fitting.fit}`"
    yield (
        f"{reference} finds {count(fitting.detections, 'detection')} in those as they are. Fitting "
        f"keeps {fitting.found:,} ({fitting.confident_found:,} of the {fitting.confident:,} that "
        f"score at least half of the best), adds {fitting.added:,}, and moves their scores by up "
        f"to {fitting.score:.2g}"
    )
    lost = 0 if ap is None or ap.unfitted is None else ap.unfitted - ap.reference
    if lost > _POINTS or fitting.confident_found < _MOSTLY * fitting.confident:
        size, cost = (
            "your pictures' size",
            f", {lost:.1f} points of AP at the threshold" if lost > _POINTS else "",
        )
        if frame := fitting.better_frame:
            size = f"`height = {frame[0]}` and `width = {frame[1]}`"
        yield f"warning: fitting loses much{cost}: compile for {size}, or try another `--fit`"
