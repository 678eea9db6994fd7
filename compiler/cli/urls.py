"""Keeps a command line's URLs from all code that does not need them, and so from its errors."""

import re

from detc.runtime.errors import without_secrets

# cmd.exe and files of variables pass some quotes on.
_ARGUMENT = re.compile(r"""(--[\w-]+=)?\s*(["']?)([A-Za-z][\w+.-]+://.*?)\2?\s*""", re.DOTALL)
_whole: dict[str, str] = {}


def concealed(argument: str) -> str:
    match = _ARGUMENT.fullmatch(argument)
    if not match or match[3].startswith("hf://"):  # which is a file's name on the hub
        return argument
    option, _, url = match.groups("")
    _whole[shown := without_secrets(url)] = url
    return option + shown


def revealed(argument: str) -> str:
    return _whole.get(argument, argument)
