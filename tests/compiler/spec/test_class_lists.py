import json

import pytest

from detc.compiler.spec.class_lists import read_class_names
from detc.runtime import DetcError

NAMES = ["cat", "no", "007"]
FORMS = {
    "data.yaml": "path: ../d  # root\nnc: 3\nnames: ['cat', no, 007]\n",
    "map.yml": "names:\r\n  2: 007\r\n  0: cat\r\n  1: no\r\n",
    "pasted.txt": "train: images\nnames:\n- cat\n- no\n- 007\n",
    "list.json": '\ufeff[\n\t"cat",\n\t"no",\n\t"007"\n]',
    "list.txt": "['cat', 'no', '007']",
    "config.json": '{"id2label": {"1": "no", "0": "cat", "2": "007"}, "labels": 3}',
    "ids.json": '{"no": 1, "cat": 0, "007": 2}',
    "coco.json": json.dumps({"categories": [{"id": n + 1, "name": NAMES[n]} for n in (1, 0, 2)]}),
    "colons.txt": "0: cat\n1: no\n2: 007\n",
    "spaces.txt": "0 cat\n1 no\n2 007\n",
    "from one.txt": "1. cat\n2. no\n3. 007\n",
    "table.csv": "0,cat\n1,no\n2,007\n",
    "spaces from one.txt": "1 cat\n2 no\n3 007\n",
    "header.csv": "id,name\n0,cat\n1,no\n2,007\n",
    "from R.csv": '"","id","name"\n"1","0","cat"\n"2","1","no"\n"3","2","007"\n',
    "name first.csv": "name,id\nno,1\ncat,0\n007,2\n",
    "more columns.csv": "id,name,colour,count\n0,cat,red,7\n1,no,blue,3\n2,007,pink,4\n",
    "unused cells.csv": "id;class;\r\n0;cat;\r\n1;no;\r\n2;007;\r\n;;\r\n",
    "floats.csv": "label,class_name\n0.0,cat\n1.0,no\n2.0,007\n",
    "a hint.csv": "sep=|\nid|name\n0|cat\n1|no\n2|007\n",
    "from pandas.csv": ",name\n0,cat\n1,no\n2,007\n",
    "no ids.tsv": "name\tcolour\ncat\tred\nno\tblue\n007\tpink\n",
    "one column.csv": 'cat\n"no"\n007\n',
    "pasted from a sheet.txt": "ID\tCategory\n1\tcat\n2\tno\n3\t007\n",
    "counts.csv": "name,count\ncat,120\nno,45\n007,3\n",
    "numbered.csv": "0: cat\n1: no\n2: 007\n",
    "pasted.csv": '"cat",\n"no",\n"007"',
    "dashes.txt": "- cat\n- no\n- 007\n",
    "lines.yaml": "cat\nno\n007\n",
}


def read(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    return read_class_names(tmp_path / name)


@pytest.mark.parametrize("name", FORMS)
def test_a_form_of_list(name, tmp_path):
    assert read(tmp_path, name, FORMS[name]) == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ["1 euro", "2 euro"],
        ["0 deg", "1 deg"],
        ["1.5 mm", "2.5 mm"],
        ["[unknown]", "a: b"],
        ["0", "1"],
        ["tabby, tabby cat", "tench, Tinca tinca"],
        ["name", "address"],
        ["#", "a", "#1"],
        ["1,5 l", "2,0 l"],
        ["10,000 yen", "5,000 yen"],
        ["1 star", "2 stars", "3 stars"],
    ],
)
def test_names_that_only_look_like_a_form(names, tmp_path):
    assert read(tmp_path, "names.txt", "\n".join(names)) == names


def test_numbered_names_may_repeat(tmp_path):
    assert read(tmp_path, "a.txt", "0 cat\n1 n/a\n2 n/a\n3 dog") == ["cat", "n/a", "n/a", "dog"]


def test_an_escaped_emoji(tmp_path):
    assert read(tmp_path, "a.json", r'["\ud83d\ude00"]') == ["😀"]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.txt", "0: cat\n2: dog\n", "gives `dog` the number 2, where 1 is next"),
        ("a.yaml", "train: images\nnc: 3\n", "holds no list of names"),
        ("a.json", '["cat",\n"dog"', "neither YAML nor JSON: see line 2"),
        ("a.pbtxt", "item {\n  id: 1\n  name: 'cat'\n}\n", "TensorFlow label map"),
        ("a.txt", "# my classes\ncat\ndog\n", "line 1 of .* looks like a comment"),
        ("a.csv", "name\ncat\ndog\n", "may be a heading or a class"),
        ("a.csv", "0,cat,red\n1,dog,blue\n", "which column of .* has the names"),
        ("a.csv", "0,1,cat\n1,0,dog\n", "which column of .* has the ids"),
        ("a.csv", "0,cat\n1,dog,small\n", "differ in their number of columns"),
        ("a.txt", "class_name\ncat\ndog\n", "may be a heading or a class"),
        ("a.csv", "0\ncat\ndog\n", "may be a heading or a class"),
        ("a.txt", "id,name\n0,cat\n1,dog, big\n", "differ in their number of columns"),
        ("a.csv", "name,rank\ncat,3\ndog,1\nbird,2\n", "which column of .* has the ids"),
        ("a.json", "[]", "names no class"),
    ],
)
def test_a_file_that_is_no_list(name, text, words, tmp_path):
    with pytest.raises(DetcError, match=words):
        read(tmp_path, name, text)
