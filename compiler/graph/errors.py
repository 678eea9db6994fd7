"""Why a graph cannot be built or rewritten. The driver gives each its place in the spec."""


class BuildError(Exception):
    """The user's model or spec asks for something that a static graph cannot hold."""

    def __init__(self, step: str, reason: str, hint: str = "change or replace that layer") -> None:
        super().__init__(f"{step}: {reason}")
        self.step, self.reason, self.hint = step, reason, hint


class BadNode(BuildError):
    """Among the learned layers this is the model's fault, and anywhere else detc's own."""


class PastLimit(BuildError):
    """The spec asks for more than detc will build, on any target."""


class NotInOpset(BuildError):
    """The model's opset is too old for a node."""
