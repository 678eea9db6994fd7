"""Each bad spec stands beside its message. `--update-snapshots` rewrites the messages."""

import re
from pathlib import Path

import pytest

from support.commands import detc

CASE = re.compile(r"^(==== .*\n)((?s:.*?))^----$", re.MULTILINE)


@pytest.mark.parametrize(("name", "command"), [("text", "check"), ("model", "compile")])
def test_messages(name, command, here, snapshot):
    path, parts = Path(__file__).with_name(f"{name}_errors.txt"), []
    for title, text in CASE.findall(path.read_text()):
        (here / "bad.det").write_text(text)
        result = detc(command, "bad.det", status=None)
        assert (result.status == 0) == ("warnings" in title), title
        lines = [
            line for line in result.err.splitlines() if not re.fullmatch(r"[A-Z].*\.\.\.", line)
        ]
        assert "-->" in result.err and not re.search("(?i)pydantic|lark|traceback", result.err)
        parts.append(f"{title}{text}----\n" + "\n".join(lines).strip() + "\n\n")
    snapshot(path, "".join(parts))
    assert [file.name for file in here.iterdir()] == ["bad.det"]


def test_forms_for_editors_and_scripts(here):
    (here / "a.det").write_text("postprocess {\n\tnms(iuo = 0.5)\n}")
    short = detc("check", "a.det", "--short", status=2).out
    assert short == "a.det:2:6: error: `nms` has no argument `iuo` (did you mean `iou`?)\n"
    (found,) = detc("check", "a.det", "--json", status=2).json[0]["diagnostics"]
    assert (found["file"], found["line"], found["column"]) == ("a.det", 2, 6)


def test_a_bad_override_is_shown_as_typed(here):
    (here / "a.det").write_text("")
    shown = detc("check", "a.det", "--set", "postprocess.nms.iuo=0.6", status=2).err
    assert "1 | postprocess.nms.iuo=0.6\n  |                 ^^^ did you mean `iou`?" in shown


def test_a_spec_cannot_drive_the_terminal(here):
    (here / "a.det").write_text('model { architecture = "\x1b[2J\u202e" }')
    assert not {"\x1b", "\u202e"} & set(detc("check", "a.det", status=2).err)


def test_check_and_fmt_never_run_a_factory(here):
    (here / "model.py").write_text("open('ran', 'w')")
    (here / "a.det").write_text(
        'model { factory = "model.py:build" } input { height = 9 width = 9 }'
    )
    detc("check", "a.det")
    detc("fmt", "a.det")
    assert not (here / "ran").exists()


def test_limits_of_size_and_depth(here):
    (here / "big.det").write_bytes(b" " * (5 << 20))
    assert "over 4 MB" in detc("check", "big.det", status=2).err
    for depth in range(40):
        (here / f"{depth}.det").write_text(f'extend "{depth + 1}.det"')
    assert "more than 32 files deep" in detc("check", "0.det", status=2).err
    (here / "many.det").write_text("input {\n" + "wdth = 1\n" * 80 + "}")
    assert "and 30 more errors" in detc("check", "many.det", status=2).err
