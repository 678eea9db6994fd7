from operator import attrgetter

import pytest

from detc.compiler import SpecError
from detc.compiler.driver.checking import read_spec
from detc.compiler.spec import resources
from detc.compiler.spec.writing import write_spec
from detc.runtime import DetcError

CLEAN = """\
model {
  architecture = maskrcnn_resnet50_fpn
  weights = "sub/écrou 螺母.pth"
  classes = ["fond", "écrou", "螺母"]
}
input {
  height = 720
  width = 1280
  color = bgr
}
postprocess {
  threshold(0.001)
  nms(iou = 0.5)
}
"""


@pytest.fixture
def read(here, monkeypatch):
    (here / "sub").mkdir()
    (here / "sub" / "écrou 螺母.pth").touch()
    monkeypatch.setenv("HOME", str(here))

    def read(content, *overrides, name="a.det"):
        (here / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_spec(here / name, overrides)

    return read


FORMS = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace("  ", "\t"),
    "non-breaking spaces": CLEAN.replace(" = ", "\xa0=\u202f"),
    "trailing commas": CLEAN.replace("]", ",]").replace("0.5)", "0.5,)").replace("720", "720,"),
    "no final newline": CLEAN.rstrip(),
    "one line": CLEAN.replace("\n", " "),
    "single quotes": CLEAN.replace('"', "'"),
    "curly quotes": CLEAN.replace('"fond"', "“fond”").replace('"écrou"', "\u2018écrou\u2019"),
    "bare names": CLEAN.replace('"écrou"', "écrou"),
    "Windows path": CLEAN.replace("sub/", ".\\sub\\"),
    "home": CLEAN.replace("sub/", "~/sub/"),
    "numbers": CLEAN.replace("0.001", "1e-3").replace("0.5", ".5"),
    "letter case": CLEAN.replace("bgr", "BGR")
    .replace("maskrcnn", "MaskRCNN")
    .replace("nms(iou", "NMS(IoU"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_spec_as_people_save_it(form, read):
    def meaning(spec):
        model = spec.settings.model.model_copy(update={"weights": None})
        return spec.settings.model_copy(update={"model": model}), resources.weights(spec)

    assert meaning(read(FORMS[form])) == meaning(read(CLEAN))


def test_an_unknown_encoding_is_never_guessed(read):
    with pytest.raises(DetcError, match="Save it as UTF-8"):
        read(CLEAN.encode("cp1252", "replace"))


@pytest.mark.parametrize(
    "content",
    [
        "fond\r\nécrou\r\nclé plate\r\n\r\n".encode("utf-16"),
        "\ufefffond \n\técrou\xa0\nclé plate".encode(),
        "\"fond\",\n\u201cécrou\u201d,\n'clé plate',\n".encode(),
    ],
)
def test_a_class_list_as_people_save_it(content, read, here):
    (here / "names.txt").write_bytes(content)
    assert resources.class_names(read(CLEAN, "model.classes=names.txt")) == [
        "fond",
        "écrou",
        "clé plate",
    ]


def test_a_gap_in_a_class_list_would_shift_the_labels(read, here):
    (here / "names.txt").write_text("a\n\nb")
    with pytest.raises(SpecError, match=r"line 2 of .* is empty"):
        read(CLEAN, "model.classes=names.txt")


def test_values_merge_one_by_one(read, here):
    read(CLEAN.replace("sub/", ""), name="sub/base.det")
    text = 'extend "sub/base.det" model { classes = [a] }'
    text += "postprocess { nms(rounds = 9) threshold(off) }"
    spec = read(text, "postprocess.nms.iou=0.6", "input.batch=2")
    assert (spec.settings.postprocess.nms.iou, spec.settings.postprocess.nms.rounds) == (0.6, 9)
    assert (spec.settings.model.classes, spec.settings.input.height, spec.settings.input.batch) == (
        ["a"],
        720,
        2,
    )
    assert (
        spec.settings.postprocess.threshold.off
        and spec.settings.postprocess.threshold.score is None
    )
    assert resources.weights(spec).parent == here / "sub"
    assert not read(text, "postprocess.threshold=0.2").settings.postprocess.threshold.off


def test_one_alternative_drops_the_inherited_other(read):
    read(CLEAN + "preprocess { resize(min = 5, max = 9) pad(8) }", name="base.det")
    spec = read(
        'extend "base.det" model { factory = "own:build" } input { max_height = 9 max_width = 9 }'
        "preprocess { resize(height = 7, width = 7) pad(height = 8, width = 8) }"
    )
    dropped = [
        "model.architecture",
        "input.width",
        "preprocess.resize.max",
        "preprocess.pad.multiple",
    ]
    assert [attrgetter(key)(spec.settings) for key in dropped] == [None] * 4


def test_written_settings_read_back(read):
    spec = read(
        CLEAN, 'model.classes=["a""b", "#c\\"]', "postprocess.masks=image", "preprocess.pad=off"
    )
    assert spec.settings.model.classes == ['a"b', "#c\\"]
    assert read(write_spec(spec.settings)).settings == spec.settings
