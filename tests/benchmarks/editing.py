"""How long the language server takes to answer, through a client, on a spec of 200 lines.

PYTHONPATH=tests python tests/benchmarks/editing.py
"""

import statistics
import time
from functools import partial
from pathlib import Path

from support.editor import started

ROUNDS, LINES = 50, 200
SPECS = Path(__file__).parents[2] / "specs" / "examples"


def long_spec(last_step):
    text = (SPECS / "maskrcnn_resnet50_fpn.det").read_text() + f"postprocess {{\n{last_step}\n}}\n"
    names = "".join(f'    "class {n}",\n' for n in range(LINES - text.count("\n") - 2))
    return text.replace("model {\n", f"model {{\n  classes = [\n{names}  ]\n")


def main():
    path, whole, unfinished = (
        SPECS / "unsaved.det",
        long_spec("nms(i‸ou = 0.5)"),
        long_spec("nms(‸"),
    )
    with started() as editor:
        questions = {
            "diagnostics, in an unfinished call": partial(editor.write, path, unfinished),
            "completion": editor.complete,
            "quick fixes": editor.fixes,
            "diagnostics": partial(editor.write, path, whole),
            "hover": editor.hover,
            "formatting": editor.format,
            "colours": editor.colours,
        }
        for name, ask in questions.items():
            laps = []
            for _ in range(1 + ROUNDS):
                start = time.perf_counter()
                ask()
                laps.append(1000 * (time.perf_counter() - start))
            print(f"{name:36} median {statistics.median(laps):5.1f} ms, worst {max(laps[1:]):5.1f}")


if __name__ == "__main__":
    main()
