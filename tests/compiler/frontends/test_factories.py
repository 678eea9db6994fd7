"""How a factory is found and called."""

import sys

import pytest

from detc.compiler import SpecError
from detc.compiler.driver.job import Job
from detc.compiler.spec.reading import parse_stored
from detc.compiler.spec.writing import write_spec
from detc.compiler.verification.compiled.migrations import migrated
from detc.compiler.verification.compiled.staleness import differences
from support.cases import Case

SIZE = "input { height = 75 width = 100 }\n"
BUILD = """
from support import zoo
def build(numClasses, sizes, pretrained="yes"):
    assert pretrained is None and sizes == [1, "none", True]
    return zoo.retina(classes=numClasses)
"""


def translate(folder, model, *settings):
    (spec := folder / "a.det").write_text(f"model {{ {model} }}\n{SIZE}")
    return Job(spec, overrides=settings).translation


def test_arguments_keep_their_names_and_types(tmp_path):
    (tmp_path / "m.py").write_text(BUILD)
    given = 'arguments(numClasses = 2, sizes = [1, "none", true], pretrained = None)'
    found = translate(tmp_path, f'factory = "m.py:build" {given}', "model.arguments.numClasses=3")
    assert len(found.program.class_names) == 3
    text = write_spec(found.spec.settings)
    assert 'arguments(numClasses = 3, sizes = [1, "none", true], pretrained = none)' in text
    assert write_spec(parse_stored(text)) == text


def test_a_compiled_model_holds_only_a_digest_of_the_arguments(tmp_path):
    code = "from torch import nn\ndef build(token): return nn.Conv2d(3, 5, 16, 16)"
    (tmp_path / "net.py").write_text(code)
    text = f"""model {{ factory = "{tmp_path}/net.py:build" classes = 1 arguments(token = "s3cr") }}
        input {{ height = 64 width = 64 }}
        head {{ boxes(format = cxcywh, strides = [16]) scores(function = sigmoid) }}
        postprocess {{ threshold(0.3) nms(iou = 0.5) limit(16) }}"""
    case = Case(None, text=text)
    assert b"s3cr" not in case.stored.data and bytes(tmp_path) not in case.stored.data
    in_format_1 = case.stored.metadata.model_copy(
        update={
            "first_format": 1,
            "traits": {},
            "spec": case.stored.metadata.spec.replace(
                "model {", 'model { arguments(token = "s3cr")'
            ),
        }
    )
    for token, is_stale in (("s3cr", False), ("other", True)):
        wanted = Job(case.spec, overrides=[f"model.arguments.token={token}"]).translation
        for about in (case.stored.metadata, migrated(in_format_1, wanted)):
            assert ("other `arguments`" in differences(wanted, about)) == is_stale


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ('factory = "m.py:build"', r"(?s)'numClasses'.*`arguments\(numClasses = \.\.\., sizes"),
        ('factory = "m.py:build" arguments(numClasses = 1, sizes = 1, size = 2)', "'size'"),
        ('factory = "m.py:build" arguments(3)', "go by name"),
        ('factory = "m.py:build" arguments = 3', "is a step"),
        ("architecture = ssd300_vgg16 weights = random arguments(a = 1)", "need a `factory`"),
        ('architecture = ssd300_vgg16 weights = random detector = "net"', "has no wrapper"),
    ],
)
def test_bad_arguments(model, words, tmp_path):
    (tmp_path / "m.py").write_text(BUILD)
    with pytest.raises(SpecError, match=words):
        translate(tmp_path, model)


@pytest.mark.parametrize("is_package", [True, False])
@pytest.mark.parametrize("source", ["own_models.parts", ".parts", "parts"])
@pytest.mark.parametrize("spec_folder", [".", "configs"])
def test_a_file_in_a_folder_imports_its_neighbours(source, is_package, spec_folder, tmp_path):
    (folder := tmp_path / "own_models").mkdir()
    (tmp_path / "configs").mkdir()
    if is_package:
        (folder / "__init__.py").touch()
    (folder / "parts.py").write_text("from support.zoo import ssd")
    (folder / "net.py").write_text(f"from {source} import ssd as build")
    path = "own_models/net.py" if spec_folder == "." else "../own_models/net.py"
    try:
        assert translate(tmp_path / spec_folder, f'factory = "{path}:build"').program.class_names
    finally:
        for name in ("own_models", "own_models.parts", "parts"):
            sys.modules.pop(name, None)
