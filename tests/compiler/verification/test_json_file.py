import json
import math

import pytest
from pydantic import TypeAdapter

from detc.compiler.verification.data.json_file import read_json
from detc.runtime import DetcError


def read(path, data):
    path.write_bytes(data)
    return read_json(path, TypeAdapter(object), "anything")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("escaped", [True, False])
def test_reads_whatever_python_writes(encoding, escaped, tmp_path):
    deep = json.loads("[" * 100 + "]" * 100)
    content = {"é 螺 😀 \u2028": [math.inf, 2**70, 276.3999938964844, "\\udc80", None], "a": deep}
    text = json.dumps(content, ensure_ascii=escaped)
    assert read(tmp_path / "a.json", text.encode(encoding)) == content


def test_a_file_name_with_undecodable_bytes(tmp_path):
    names = ["caf\udce9.jpg", "\\\udce9"]
    assert read(tmp_path / "a.json", json.dumps(names).encode()) == names


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "line 1, column 1: the file ends too early"),
        (b'{"a":\r\n [1,,2]}', "line 2, column 5: unexpected ','"),
        (b'["cut', "the file ends too early"),
        (b"[1] [2]", "line 1, column 5: unexpected '\\['"),
        (b"[" * 100_000, "nests too deeply"),
        (b"\x89PNG", "not UTF-8"),
    ],
)
def test_a_bad_file_gets_its_place_and_cause(data, words, tmp_path):
    with pytest.raises(DetcError, match=words):
        read(tmp_path / "a.json", data)
