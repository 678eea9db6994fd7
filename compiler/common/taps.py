"""The inner tensors that `verify` reads. Stored models use these names, so they never change."""

DEAD = -1e30
"""The score of a row that a filter has removed: below any real score or logit."""

KEY = "detc.taps"
"""The entry of a model's `metadata_props` that gives each tap's tensor, as JSON."""

CANVAS = "input"
PROPOSAL_BOXES = "proposals.boxes"
PROPOSAL_LOGITS = "proposals.logits"
POOLED = "pooled.box"
BOXES = "detections.boxes"
SCORES = "detections.scores"
CLASSES = "detections.classes"


def feature(name: str) -> str:
    return f"features.{name}"


def inner_top(index: int) -> str:
    """The indices that a top-k inside the network chose."""
    return f"network.top.{index}"


def crops(stage: str) -> str:
    """All of a stage's, as its network gets them. A Loop keeps none."""
    return f"{stage}.crops"


def live_crops(stage: str) -> str:
    return f"{stage}.live"


def head(name: str) -> str:
    return f"head.{name}"
