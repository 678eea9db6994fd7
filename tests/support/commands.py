"""Runs the `detc` command in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest

from detc.compiler.cli import main
from detc.compiler.cli.terminal import Status


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def detc(*arguments, status=0):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stopped:
        main(list(map(str, arguments)))
    result = Result(int(stopped.value.code or 0), out.getvalue(), err.getvalue())
    assert status in (None, result.status), result.out + result.err
    assert status == Status.CRASHED or result.status != Status.CRASHED, result.err
    return result
