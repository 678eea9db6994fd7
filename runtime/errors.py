"""What detc raises and warns."""

import re

# As a path, it has lost one of its slashes.
_URL = re.compile(r"([A-Za-z][\w+.-]+):[/\\]+([^/\\?#]*)(.*)", re.DOTALL)
_HOST = re.compile(r"([\w.-]+|\[[\w:.%]+\])(:\d+)?")
_SURELY_A_HOST = re.compile(r"(\d+\.\d+\.\d+\.\d+|localhost|\[.*\])(:\d+)?")


class DetcError(Exception):
    """A failure whose message is meant for the user, as it stands."""


class EngineError(DetcError):
    """TensorRT, or an NPU's compiler, refused the model."""


class UnreadablePicture(DetcError):
    def __init__(self, picture: object, reason: str) -> None:
        self.picture, self.reason = without_secrets(picture), reason
        super().__init__(self.picture, reason)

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


def without_secrets(name: object) -> str:
    """Of a URL, only its scheme, host and port: cameras take passwords in all its other parts."""
    if not (match := _URL.search(str(name))):
        return str(name)
    scheme, authority, rest = match.groups()
    host = authority.rpartition("@")[2]
    # With a slash in a password, what looks like the host is the start of that password.
    is_doubtful = "@" in rest and ":" in authority and not _SURELY_A_HOST.fullmatch(host)
    return f"{scheme}://{host if _HOST.fullmatch(host) and not is_doubtful else '...'}"


def on_one_line(text: str) -> str:
    """A name with a line break in it must not be able to forge a line of output."""
    return re.sub("[\n\u2028\u2029]", lambda found: ascii(found[0])[1:-1], text)
