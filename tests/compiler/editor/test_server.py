"""The language server, through a real client on standard input and output."""

import pytest

from support.cases import shipped
from support.editor import started

SSD = "model { architecture = ssd300_vgg16 weights = random }\ninput { height = 9 width = 9 }\n"
MASK = SSD.replace("ssd300_vgg16", "maskrcnn_resnet50_fpn")
DETR = 'model { transformers = "a/b" }\n'
FUNCTIONS = "exp sigmoid tanh sqrt min max"
YOLO = 'model { onnx = "a.onnx" }\nhead { boxes() scores() }\n'


@pytest.fixture(scope="module")
def editor():
    with started() as editor:
        yield editor
    assert not editor.complaints


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a spec é.det"


def corners(found):
    start, end = found.range.start, found.range.end
    return start.line, start.character, end.line, end.character


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_diagnostics_count_columns_as_the_editor_does(editor, path, newline):
    text = f'{SSD}postprocess {{ only(["é😀"]) nms(i‸uo = 0.5) }}'.replace("\n", newline)
    (found,) = editor.write(path, text)
    assert corners(found) == (2, 32, 2, 35) and "did you mean `iou`?" in found.message
    assert [(corners(edit), edit.new_text) for edit in editor.fixes()] == [(corners(found), "iou")]
    assert not editor.write(path, text.replace("i‸uo", "iou"))


@pytest.mark.parametrize(
    ("text", "fixed"),
    [
        ("export { target = trt }", "tensorrt"),
        ("export { precision = fp61 }", "fp16"),
        ("postproces { }", "postprocess"),
        ("preprocess { normalize(mean = [255, 51, 0]) }", "[1.000, 0.200, 0.000]"),
        ("export { half = true }", None),
    ],
)
def test_did_you_mean_is_a_quick_fix(editor, path, text, fixed):
    assert editor.write(path, f"{SSD}{text}‸")
    assert [edit.new_text for edit in editor.fixes()] == ([fixed] if fixed else [])


def test_an_unsaved_base_counts(editor, path):
    (base := path.with_name("base.det")).write_text(SSD)
    assert not editor.write(path, 'extend "base.det"\npostprocess { top(5) }')
    editor.write(base, MASK)
    assert "has no `postprocess.top`" in editor.diagnostics[path.as_uri()][0].message
    editor.write(base, SSD + "export { opst = 17 }")
    (found,) = editor.diagnostics[path.as_uri()]
    assert corners(found) == (0, 7, 0, 17) and "base.det:3:10: " in found.message
    editor.write(base, MASK)
    editor.write(path, 'extend "base.det"\npostprocess { ‸')
    assert "masks" in editor.complete()


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        (SSD + "‸", "extend preprocess postprocess export verify family"),
        (MASK + "p‸", "extend preprocess proposals postprocess export verify family"),
        (SSD + "postprocess { ‸ }", "threshold top only nms limit each"),
        (MASK + "postprocess {\n limit(3)\n ‸\n}", "threshold only nms masks each"),
        (DETR + "postprocess { ‸", "threshold top only nms limit restore masks each"),
        (YOLO + "postprocess { ‸", "threshold top only nms limit restore each"),
        (
            YOLO.replace("scores", "masks") + "postprocess { nms() top() ‸",
            "threshold only limit restore masks each",
        ),
        (SSD + "postprocess { nms(‸", "iou agnostic candidates rounds"),
        (YOLO + "postprocess { nms(‸ }", "iou agnostic merge candidates rounds off"),
        ("head { score = objectness * ‸", f"objectness class {FUNCTIONS}"),
        ("head { keypoints(at = (cell + exp(‸", f"xy cell stride anchor offset canvas {FUNCTIONS}"),
        ("head { keypoints(at = min(xy, 1) * (2), ‸", "output count values order function"),
        (
            'model { onnx = "a.onnx" } head { boxes() scores() score = class\n la‸ }',
            "select layout grid sides objectness labels angle keypoints masks values",
        ),
        (SSD + "postprocess { nms(iou = 0.5, r‸\n limit(3) }", "agnostic candidates rounds"),
        (SSD + "postprocess { nms(agnostic = ‸", "true false"),
        (MASK + "postprocess { masks(‸) }", "box image form threshold off"),
        (MASK + "postprocess { masks(image, ‸) }", "threshold"),
        (SSD + "preprocess { pad(‸", "multiple height width off"),
        (SSD + "preprocess { resize(min = 3, ‸", "max round multiple filter"),
        (SSD + "preprocess { resize(min = 3\n}\nexport { precision = f‸ }", "fp32 fp16 bf16 int8"),
        ('model { transformers = "😀" ‸}', "processor prompts weights weights_key classes"),
        (SSD + "export { # ‸", ""),
        (SSD + 'export { version = "‸" }', ""),
    ],
)
def test_completion(editor, path, text, offered):
    editor.write(path, text)
    assert editor.complete() == offered.split()


def test_an_empty_model_block_offers_every_source(editor, path):
    editor.write(path, "model { ‸ }")
    assert {"architecture", "transformers", "onnx", "factory", "color"} <= set(editor.complete())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("input { ba‸tch = 2 }", ["pictures in each run", "from 1 to 256", "Default: `1`"]),
        ('postprocess { only(["😀"]) nms(rou‸nds', ["A static bound:", "Default: `32`"]),
        ("head { boxes(size = exp(wh) * an‸chor) }", ["**anchor**", "this row's anchor"]),
        ("head { boxes(size = ex‸p(wh)) }", ["`exp(x)` is e"]),
        ("head { boxes(si‸ze = exp(wh)) }", ["a formula of `xy`, `wh`, `cell`"]),
        ("postprocess { threshold(0.‸5) }", ["scores above it", "Default: the model's own"]),
    ],
)
def test_hover(editor, path, text, words):
    editor.write(path, text)
    assert all(word in editor.hover() for word in words)


def test_a_path_leads_to_its_file_and_no_factory_runs(editor, path):
    (code := path.with_name("net.py")).write_text("raise SystemExit\n\ndef build(): ...\n")
    (base := path.with_name("base.det")).write_text(SSD)
    assert not editor.write(path, 'extend "base.det"\nmodel { factory = "ne‸t.py:build" }')
    assert (editor.definition().uri, editor.definition().range.start.line) == (code.as_uri(), 2)
    editor.write(path, 'extend "ba‸se.det"')
    assert editor.definition().uri == base.as_uri()
    editor.write(path, 'extend "no‸ne.det"')
    assert editor.definition() is None


def test_formatting(editor, path):
    editor.write(path, "input{height=9} # 😀")
    (edit,) = editor.format()
    assert (corners(edit), edit.new_text) == ((0, 0, 0, 20), "input {\n  height = 9\n}  # 😀\n")
    editor.write(path, "input{height=")
    assert not editor.format()


def test_colours(editor, path):
    editor.write(path, 'postprocess {\n only(["😀", 2]) masks(form = box) # no\n')
    legend, data = editor.capabilities.semantic_tokens_provider.legend, editor.colours()
    assert [legend.token_types[kind] for kind in data[3::5]] == [
        *("namespace", "function", "string", "number"),
        *("function", "parameter", "enumMember", "comment"),
    ]
    assert list(zip(data[0::5], data[1::5], data[2::5], strict=True))[:4] == [
        (0, 0, 11),
        (1, 1, 4),
        (0, 6, 4),
        (0, 6, 1),
    ]


# Each takes a minute, and the other specs are much like one of these.
@pytest.mark.slow
@pytest.mark.parametrize("name", ["demo", "detr", "yolo11_seg", "retinaface", "deimv2"])
@pytest.mark.wide(keep="demo")
def test_every_prefix_of_a_spec(name, editor, path):
    text, answered = (shipped(name)).read_text(), 0
    for end in range(len(text) + 1):
        editor.write(path, f"{text[:end]}‸")
        answered += bool(editor.complete()) + bool(editor.hover())
        assert len(editor.colours()) % 5 == 0
    assert answered > 50 and not editor.complaints


def test_a_stage_has_its_own_keys_and_its_faults_show_in_the_detector(editor, path):
    stage = path.with_name("stage.det")
    path.with_name("osnet_x0_25_msmt17.onnx").touch()
    stage.write_text(text := shipped("osnet").read_text().replace("limit(16)", ""))
    (found,) = editor.write(path, f'{SSD}postprocess {{ each(reid = "sta‸ge.det") }}')
    assert "a stage needs a `limit`" in found.message
    assert editor.definition().uri == stage.as_uri()
    editor.write(stage, text.replace("box(snap = round)", "box(snap = ‸"))
    assert editor.complete() == ["none", "round", "down"]
    editor.write(stage, f"{text}‸")
    assert editor.complete() == ["extend", "verify"]
