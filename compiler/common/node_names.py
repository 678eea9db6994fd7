"""A node's name says which step it came from, also in a stored model and in a profile."""


def node_name(step: str, op_type: str, number: int) -> str:
    return f"{step}/{op_type}_{number}"


def step_of(node_name: str | None) -> str | None:
    """None for a name that detc did not give."""
    step, slash, _ = (node_name or "").partition("/")
    return step if slash else None
