"""The `proposals` and `postprocess` blocks."""

from typing import Annotated, Literal

from annotated_types import Ge, MinLen

from detc.compiler.spec.schema.sections import (
    BY_CONTRACT,
    Block,
    Pairs,
    Removable,
    Step,
    override,
    part,
    setting,
)
from detc.compiler.spec.values import (
    AnyCase,
    Arguments,
    Candidates,
    Expect,
    Flag,
    Fraction,
    Name,
    Rounds,
    Rows,
)

_Thresholds = Annotated[
    Fraction | Annotated[list[Fraction], MinLen(1)],
    Expect("a number from 0 to 1, or a list with one for each class"),
]
Labels = Annotated[
    list[Annotated[int, Ge(0)] | Name], MinLen(1), Expect("a list of labels or names")
]
_SELECTING = (("top", "nms"), ("top", "limit"), ("nms", "limit"))
_IOU = "The overlap, as intersection over union, above which the weaker box goes."
_ROUNDS = (
    "A [static bound](outputs.md#static-bounds): the longest chain of boxes, each suppressing the "
    "next, that is followed to its end."
)


class Top(Step):
    n: Candidates | None = override("How many to keep.")


class ProposalThreshold(Removable):
    score: Fraction | None = override("The least objectness.")


class Threshold(Removable):
    score: _Thresholds | None = override(
        "A list goes by label, so it has an entry for a background too."
    )


class Limit(Step):
    n: Rows | None = override("How many to keep.")


class ProposalNms(Step):
    iou: Fraction | None = override(_IOU)
    rounds: Rounds | None = setting(_ROUNDS, unset="`32`")


class Proposals(Block):
    top: Top = part(Top, "Keeps the best anchors of each level.")
    threshold: ProposalThreshold = part(ProposalThreshold, "Drops weak proposals.")
    nms: ProposalNms = part(ProposalNms, "Drops each that overlaps a better one of its level.")
    limit: Limit = part(Limit, "The proposals that go to the box head.")

    def ordered(self) -> Pairs:
        return _SELECTING


class Only(Removable):
    classes: Labels | None = setting("Those to keep. Labels keep their numbers.")


class Nms(Removable):
    iou: Fraction | None = override(_IOU)
    agnostic: Flag = setting("Whether a box suppresses those of other classes too.", False)
    merge: Annotated[Literal["none", "average"], AnyCase] = setting(
        "For described models: `average` moves each kept box and its keypoints to the mean, by "
        "score, of itself and the boxes that it suppressed. It keeps its own score.",
        "none",
    )
    candidates: Candidates | None = setting(
        "A [static bound](outputs.md#static-bounds): how many of the best boxes are compared.",
        unset="5,120 for RetinaNet, FCOS and SSD, else 2,048, or 8 times `limit` if that is more",
    )
    rounds: Rounds | None = setting(_ROUNDS, unset="`32`")


class Restore(Step):
    scale: Annotated[Literal["actual", "nominal", "ratio"], AnyCase] | None = setting(
        "How a letterbox is undone. Say that a picture was scaled by 0.416. Resizing "
        "and padding round to whole pixels, and `actual` undoes exactly what they did. `nominal` "
        "ignores both roundings, and divides by 0.416. `ratio` divides by 0.416 too, but takes "
        "off the padding in whole pixels.",
        unset="`actual`",
    )
    fractions: Annotated[Literal["picture", "canvas"], AnyCase] = setting(
        "For transformers: what its boxes are fractions of. A model that was trained with a "
        "`pad_size` may have learned the padded `canvas`.",
        "picture",
    )
    clip: Flag | None = setting(
        "Clips results to the frame, after NMS.",
        unset="`true` for described models, `false` for transformers and rotated boxes",
    )


class Masks(Removable):
    form: Annotated[Literal["box", "image"], AnyCase] = setting(
        "A small mask for each box, or masks pasted into the frame.", "box"
    )
    threshold: Fraction | None = setting("Makes the masks uint8: 1 where above it.")


class Keypoints(Removable):
    pass


class Postprocess(Block):
    threshold: Threshold = part(Threshold, "Keeps only the scores above it.")
    top: Top = part(
        Top,
        "Keeps the best of each level (RetinaNet, FCOS), of each class (SSD), or of all pairs of "
        "a row and a class (described and transformers models).",
    )
    only: Only = part(Only, "Drops the other classes, before `limit`.")
    nms: Nms = part(
        Nms,
        "Drops each box that overlaps a better one. `candidates` and `rounds` are static bounds, "
        "which `detc verify` checks.",
    )
    limit: Limit = part(Limit, "The most detections, and so the rows in each output.")
    restore: Restore = part(Restore, "Maps results back to the frame. Not for torchvision's.")
    masks: Annotated[Masks, BY_CONTRACT] = part(
        Masks, "`masks(box)` or `masks(image)`. `masks(off)` leaves that head out."
    )
    keypoints: Annotated[Keypoints, BY_CONTRACT] = part(
        Keypoints, "Only `keypoints(off)`, which leaves that head out."
    )
    each: Annotated[Arguments | None, BY_CONTRACT] = setting(
        '[Second networks](stages.md) for each detection, as in `each(reid = "osnet.det")`. '
        "`off` in place of a path removes one that comes from `extend`."
    )

    def ordered(self) -> Pairs:
        return (*_SELECTING, ("top", "only"), ("only", "limit"), ("nms", "restore"))
