"""Makes a model that takes text take only pictures. Its text side runs here, once."""

import itertools
import re
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from detc.compiler.common.copying import private_copy
from detc.compiler.spec.spec import Spec

KEY = "model.prompts"


def with_its_prompts(spec: Spec, model: Any, tokenizer: Any) -> "Owl | GroundingDino":
    """Its `forward` gives a logit for each prompt."""
    kinds: dict[str, type[Owl | GroundingDino]] = {
        "owlvit": Owl,
        "owlv2": Owl,
        "grounding-dino": GroundingDino,
    }
    if (kind := kinds.get(model.config.model_type)) is None:
        hint = "write a `factory` whose module holds the prompts, and describe it with a `head`"
        raise spec.at(KEY).error(f"detc cannot give prompts to {type(model).__name__}", hint)
    with torch.no_grad():
        return kind(spec, model, tokenizer).eval()


class Owl(nn.Module):
    embeddings: Tensor

    def __init__(self, spec: Spec, model: Any, tokenizer: Any) -> None:
        super().__init__()
        prompts, most = _prompts(spec), model.config.text_config.max_position_embeddings
        for prompt in prompts:
            _require_short(spec, f"`{prompt}`", len(tokenizer(prompt).input_ids), most)
        words = tokenizer(prompts, padding=True, return_tensors="pt")
        towers = getattr(model, model.config.model_type)
        text = towers.get_text_features(words.input_ids, words.attention_mask).pooler_output
        self.model = model
        self.register_buffer("embeddings", nn.functional.normalize(text, dim=-1)[None])
        vision = model.config.vision_config
        self.queries = (vision.image_size // vision.patch_size) ** 2

    def forward(self, pixel_values: Tensor) -> dict[str, Tensor]:
        cells = self.model.image_embedder(pixel_values)[0]
        rows = cells.flatten(1, 2)
        embeddings = self.embeddings.expand(len(rows), -1, -1)
        logits = self.model.class_predictor(rows, embeddings)[0]
        return {"logits": logits, "pred_boxes": self.model.box_predictor(rows, cells)}


class GroundingDino(nn.Module):
    """It reads all prompts as one text, and scores each token."""

    tokens: Tensor

    def __init__(self, spec: Spec, model: Any, tokenizer: Any) -> None:
        super().__init__()
        prompts = [prompt.strip().lower() for prompt in _prompts(spec)]
        if split := next((prompt for prompt in prompts if re.search(r"[.?]", prompt)), None):
            message = f"`{split}` has a `.` or a `?`, at which this model ends a prompt"
            raise spec.at(KEY).error(message, "remove it")
        tokens = tokenizer(f"{'. '.join(prompts)}.", return_tensors="pt").input_ids
        _require_short(spec, "the list", tokens.shape[1], model.config.max_text_len)
        self.spans = _spans([len(tokenizer.tokenize(prompt)) for prompt in prompts])
        self.register_buffer("tokens", tokens)
        self.model, self.queries = private_copy(model), model.config.num_queries
        self.model.model.text_backbone = _Answer(_text_features(self.model, tokens))

    def forward(self, pixel_values: Tensor, pixel_mask: Tensor | None = None) -> dict[str, Tensor]:
        tokens = self.tokens.expand(len(pixel_values), -1)
        found = self.model(pixel_values=pixel_values, input_ids=tokens, pixel_mask=pixel_mask)
        by_token = found.logits[..., : tokens.shape[1]]
        by_prompt = torch.stack([by_token[..., span].amax(-1) for span in self.spans], dim=-1)
        # The library scores a box by its best token, even if that is only a full stop.
        is_best = by_prompt == by_prompt.amax(-1, keepdim=True)
        logits = torch.where(is_best, by_token.amax(-1, keepdim=True), by_prompt)
        return {"logits": logits, "pred_boxes": found.pred_boxes}


class _Answer(nn.Module):
    """Stands in for the text tower."""

    features: Tensor

    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.register_buffer("features", features)

    def forward(self, tokens: Tensor, *given: object, **options: object) -> SimpleNamespace:
        return SimpleNamespace(last_hidden_state=self.features.expand(len(tokens), -1, -1))


class _Heard(Exception):
    pass


def _text_features(model: Any, tokens: Tensor) -> Tensor:
    """Only the model knows its text tower's masks, so it is run as far as that."""

    def stop(tower: nn.Module, given: object, result: Any) -> None:
        raise _Heard(result.last_hidden_state)

    with model.model.text_backbone.register_forward_hook(stop):
        try:
            model(pixel_values=torch.zeros(1, 3, 256, 256), input_ids=tokens)
        except _Heard as heard:
            features: Tensor = heard.args[0]
    return features


def _spans(lengths: Sequence[int]) -> list[slice]:
    """One token starts the text, and one ends each prompt."""
    starts = itertools.accumulate((length + 1 for length in lengths), initial=1)
    return [slice(start, start + length) for start, length in zip(starts, lengths, strict=False)]


def _prompts(spec: Spec) -> list[str]:
    prompts = spec.settings.model.prompts or []
    if any(not prompt.strip() for prompt in prompts):
        raise spec.at(KEY).error("a prompt is blank", "remove it")
    return prompts


def _require_short(spec: Spec, what: str, tokens: int, most: int) -> None:
    if tokens > most:
        message = f"{what} takes {tokens} tokens, and this model reads {most}"
        raise spec.at(KEY).error(message, "shorten it")
