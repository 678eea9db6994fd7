"""The GPU script is kept ready by running it on the CPU."""

from pathlib import Path

import pytest
import torch
from PIL import Image

from support import zoo
from support.pictures import picture


@pytest.mark.slow
def test_it_prints_every_table(here, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    import gpu

    torch.save(zoo.model("retina").state_dict(), "weights.pth")
    (here / "a.det").write_text(
        'model { factory = "support.zoo:retina" weights = "weights.pth" }\n'
        "input { height = 75 width = 100 }\npostprocess { nms(rounds = 10) }"
    )
    Image.fromarray(picture(0)).save("0.png")
    options = "--backend onnxruntime --batch 2 --rounds 1 --turn 0 --no-tests"
    assert gpu.main(["a.det", ".", *options.split()]) == 0
    shown = capsys.readouterr().out
    assert "no GPU figures" in shown and "fp32 | verified, 30 of 30" in shown
    for row in ("eager", "stock export", "the learned layers alone, fp16", "`postprocess.nms`"):
        assert f"| {row} | " in shown
