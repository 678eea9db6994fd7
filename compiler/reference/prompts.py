"""The text side of an open-vocabulary reference: the library's own, run with every picture."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


class Prompts:
    def __init__(self, processor: Any, prompts: Sequence[str], config: Any) -> None:
        self._processor, self._count = processor, len(prompts)
        self.inputs: dict[str, Tensor] = dict(processor(text=[list(prompts)], return_tensors="pt"))
        self._scores_tokens = config.model_type == "grounding-dino"

    def post_process(self, outputs: Any, size: tuple[int, int]) -> dict[str, Tensor]:
        (found,) = self._processor.post_process_grounded_object_detection(
            outputs, threshold=-1, target_sizes=[size]
        )
        # Grounding DINO's labels are pieces of text, and may run over several prompts.
        labels = self._by_prompt(outputs)[0].argmax(1) if self._scores_tokens else found["labels"]
        return {"boxes": found["boxes"], "scores": found["scores"], "labels": labels}

    def logits(self, outputs: Any) -> Tensor:
        """[1,queries,prompts]."""
        logits: Tensor = outputs.logits
        if not self._scores_tokens:
            return logits
        each = self._by_prompt(outputs)
        return each.scatter(2, each.argmax(2, keepdim=True), logits.amax(2, keepdim=True))

    def _by_prompt(self, outputs: Any) -> Tensor:
        """The logit of each prompt's best token."""
        tokenizer, tokens = self._processor.tokenizer, self.inputs["input_ids"][0]
        is_a_stop = tokens == tokenizer.convert_tokens_to_ids(".")
        owners = is_a_stop.cumsum(0).masked_fill(is_a_stop, -1)
        owners[0] = -1  # it only starts the text
        logits = outputs.logits[..., : len(tokens)]
        return torch.stack([logits[..., owners == n].amax(2) for n in range(self._count)], dim=2)
