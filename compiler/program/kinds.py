"""The types of the values that steps take and give. An error names one by its docstring.

In the shapes, B is the batch, N the rows that a head predicts, and K the detections.
"""


class Kind:
    @classmethod
    def meaning(cls) -> str:
        return (cls.__doc__ or cls.__name__).rstrip(".")


class Images(Kind):
    """the input tensor of pictures."""


class ImageSizes(Kind):
    """the input tensor of the pictures' sizes."""


class Control(Kind):
    """an input tensor that sets a step."""


class Controls(Kind):
    """the threshold and the IoU that each picture is to have."""


class Pictures(Kind):
    """[B,H,W,C] pixels."""


class Sizes(Kind):
    """each picture's height and width."""


class Features(Kind):
    """feature maps."""


class Pyramid(Kind):
    """feature maps that are laid out for pooling."""


class Objectness(Kind):
    """each anchor's objectness and offsets."""


class LevelProposals(Kind):
    """scored boxes with no class, level by level."""


class Proposals(Kind):
    """scored boxes with no class, from all levels."""


class Pooled(Kind):
    """the features inside each proposal."""


class Raw(Kind):
    """a whole network's outputs."""


class Logits(Kind):
    """each row's class logits."""


class RowScores(Kind):
    """each row's class scores."""


class EncodedBoxes(Kind):
    """each row's encoded box."""


class Pairs(Kind):
    """scored pairs of a row and a class."""


class ClassTable(Pairs):
    """every row's score, class by class."""


class Detections(Kind):
    """K detections on the canvas."""


class BoxMasks(Kind):
    """a mask over each detection's box."""


class Keypoints(Kind):
    """each detection's keypoints, on the canvas."""


class Results(Kind):
    """K detections in the frame."""


class OutputMasks(Kind):
    """masks in the form of the output."""


class Carried(Kind):
    """further output tensors, with a row for each detection."""


class Tensors(Kind):
    """the output tensors."""


class Flags(Kind):
    """which bounds each picture has hit."""


class Taps(Kind):
    """the inner tensors that `verify` reads."""
