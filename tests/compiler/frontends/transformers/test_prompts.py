"""Open-vocabulary models against their own processors, text towers and post-processing."""

from pathlib import Path

import numpy as np
import onnx_ir as ir
import pytest
import torch
import transformers

from detc.compiler import SpecError, compile, export
from detc.compiler.driver.checking import read_spec
from detc.compiler.frontends.pytorch.exporter import export as export_module
from detc.compiler.graph import FLOAT
from detc.compiler.ops import squaring
from detc.runtime import DetcError
from support.commands import detc
from support.detrs import detr
from support.graphs import evaluate, runnable
from support.peers import same_rows
from support.pictures import picture
from support.prompted import KINDS, PROMPTS, prompted, saved

pytestmark = pytest.mark.slow


def loaded(kind):
    model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(saved(kind))
    return model, transformers.AutoProcessor.from_pretrained(saved(kind))


@torch.no_grad()
def own_pipeline(kind, pixels):
    model, processor = loaded(kind)
    outputs = model(**processor(images=pixels, text=[PROMPTS], return_tensors="pt"))
    (found,) = processor.post_process_grounded_object_detection(
        outputs, target_sizes=[pixels.shape[:2]]
    )
    if kind != "grounding_dino":
        return found["boxes"], found["scores"], found["labels"]
    # [CLS] a cat . dog . a red hen . [SEP]
    by_prompt = [outputs.logits[0][:, tokens].amax(1) for tokens in ([1, 2], [4], [6, 7, 8])]
    kept = outputs.logits[0].amax(1).sigmoid() > 0.25
    return found["boxes"], found["scores"], torch.stack(by_prompt).argmax(0)[kept]


@pytest.mark.parametrize("kind", KINDS)
def test_matches_its_own_pipeline_and_has_no_text_tower(kind):
    case, pixels = prompted(kind), picture(0, 75, 100)
    (found,) = case.detector([pixels])
    same_rows(found, *own_pipeline(kind, pixels))
    assert case.detector.class_names == tuple(PROMPTS) and np.ptp(found.scores) > 0.05
    assert case.matches().verdict == "verified"
    words = loaded(kind)[0].config.text_config.vocab_size
    assert all(words not in tensor.dims for tensor in case.compiled.proto.graph.initializer)
    assert case.stored.metadata.fit == ("letterbox" if kind == "owlv2" else "stretch")
    stale = case.verify(
        overrides=[
            'model.prompts=["a hen", "dog", "a red hen"]',
            f"model.classes={PROMPTS}".replace("'", '"'),
        ]
    )
    assert "`model.prompts`" in stale.reasons[0]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.wide
def test_builds_in_tensorrt_and_takes_a_batch(kind):
    prompted(kind, "input.batch=2").sound()


@pytest.mark.parametrize("size", [(75, 100), (200, 31), (40, 50), (64, 64), (65, 10)])
def test_owlv2s_own_resize(size):
    pixels, processor = picture(0, *size), KINDS["owlv2"]()[1].image_processor
    theirs = processor(pixels, do_normalize=False, return_tensors="pt")["pixel_values"] * 255
    ours = evaluate(lambda op, x: squaring.resize(op, x.to(FLOAT), (64, 64)), pixels[None])
    np.testing.assert_allclose(ours, theirs.permute(0, 2, 3, 1), atol=2e-3)


def test_init_takes_the_prompts_as_classes(here):
    assert "give them with `--classes`" in detc("init", saved("owlv2"), status=2).err
    Path("names.txt").write_text("\n".join(PROMPTS))
    detc("init", saved("owlv2"), "--classes", "names.txt", "-o", "owl.det")
    assert read_spec("owl.det").settings.model.prompts == PROMPTS
    assert "filter = owlv2" in Path("owl.det").read_text()


def test_export_takes_them_so_too():
    model, processor = loaded("owlvit")
    with pytest.raises(DetcError, match=r'add `classes=\["a cat"'):
        export(model, [picture(0)], processor=processor)
    compiled = export(model, [picture(0)], processor=processor, classes=PROMPTS)
    assert compiled.report.verdict == "verified" and 'prompts = ["a cat"' in compiled.spec


@pytest.mark.parametrize(
    ("kind", "setting", "words"),
    [
        ("owlvit", f'model.prompts=["{"a" * 20}"]', "takes 22 tokens, and this model reads 16"),
        ("grounding_dino", 'model.prompts=["a cat. a dog"]', "at which this model ends a prompt"),
        ("owlvit", "model.classes=2", "give one for each prompt"),
        ("owlv2", "preprocess.resize.filter=linear", "goes only with OWLv2"),
        ("detr", 'model.prompts=["a cat"]', "this model takes no text"),
    ],
)
def test_what_is_refused(kind, setting, words):
    case = detr(kind) if kind == "detr" else prompted(kind)
    with pytest.raises(SpecError, match=words):
        compile(case.spec, overrides=[setting])


def test_running_extremes_are_exported():
    class Running(torch.nn.Module):
        def forward(self, in0):
            return (*in0.cummax(1), *in0.cummin(-1))

    x = torch.randint(4, (2, 5, 6), generator=torch.Generator().manual_seed(0)).float()
    graph = export_module("Running", Running().eval(), [x.shape])
    found = runnable(ir.to_proto(ir.Model(graph, ir_version=10)))(x.numpy())
    for ours, theirs in zip(found, Running()(x), strict=True):
        np.testing.assert_array_equal(ours, theirs)
