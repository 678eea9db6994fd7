"""What detc raises and warns."""


class DetcError(Exception):
    """A failure whose message is meant for the user, as it stands."""


class EngineError(DetcError):
    """TensorRT refused the model."""


class UnreadablePicture(DetcError):
    def __init__(self, picture: object, reason: str) -> None:
        super().__init__(picture, reason)
        self.picture, self.reason = picture, reason

    def __str__(self) -> str:
        return f"cannot read {self.picture}: {self.reason}"


class DetcWarning(UserWarning):
    """Something that is allowed, but probably not what the user wants."""


def first_line(error: BaseException | str) -> str:
    """The gist of another library's error, to quote in one of ours."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
