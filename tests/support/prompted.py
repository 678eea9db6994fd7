"""A small model of each of transformers' open-vocabulary kinds, which knows a few words."""

import tempfile
from functools import cache
from pathlib import Path

import torch
import transformers as t

from support.cases import Case
from support.pictures import picture
from support.spreading import spread

_FOLDER = tempfile.TemporaryDirectory()
PROMPTS = ["a cat", "dog", "a red hen"]
_SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}
_LAST_LAYERS = {
    r"logit_shift": (-0.5, 0.3),
    r"logit_scale": (3, 0.3),
    r"box_head.dense2|bbox_embed.*2$": (0, 0.4),
}
_SQUARE = {"size": {"height": 64, "width": 64}}


def _letters():
    """Each is a token, also at a word's end. The first and the last token open and close a text."""
    tokens = ["!", *(f"{letter}{end}" for end in ("", "</w>") for letter in "acdeghnort")]
    tokens += ["<|startoftext|>", "<|endoftext|>"]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    return t.CLIPTokenizer(vocab=vocabulary, merges=[], pad_token="!", model_max_length=16)


def _words():
    """The model knows BERT's own numbers for the tokens that part the prompts."""
    tokens = [f"[unused{number}]" for number in range(1040)]
    known = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: "."}
    known |= {1029: "?"} | dict(enumerate(["a", "cat", "dog", "red", "hen"], 1030))
    vocabulary = {known.get(number, token): number for number, token in enumerate(tokens)}
    return t.BertTokenizer(vocab=vocabulary)


def _owl(config):
    text = _SIZES | {"vocab_size": 23, "bos_token_id": 21, "eos_token_id": 22}
    vision = _SIZES | {"image_size": 64, "patch_size": 16}
    return config(text_config=text, vision_config=vision, projection_dim=32)


def _dino():
    stages = {"depths": [1] * 2, "num_heads": [1] * 2, "out_indices": [1, 2]}
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    return t.GroundingDinoConfig(
        backbone_config=t.SwinConfig(embed_dim=8, window_size=4, **stages),
        text_config=_SIZES | {"model_type": "bert", "vocab_size": 1040},
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()}
        | {"decoder_layers": 2},
        d_model=64,
        num_feature_levels=2,
        num_queries=20,
        max_text_len=16,
    )


KINDS = {
    "owlvit": lambda: (
        _owl(t.OwlViTConfig),
        t.OwlViTProcessor(t.OwlViTImageProcessor(**_SQUARE), _letters()),
    ),
    "owlv2": lambda: (
        _owl(t.Owlv2Config),
        t.Owlv2Processor(t.Owlv2ImageProcessor(**_SQUARE), _letters()),
    ),
    "grounding_dino": lambda: (
        _dino(),
        t.GroundingDinoProcessor(
            t.GroundingDinoImageProcessor(size={"shortest_edge": 64, "longest_edge": 96}), _words()
        ),
    ),
}


@cache
def saved(kind):
    config, processor = KINDS[kind]()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = t.AutoModelForZeroShotObjectDetection.from_config(config)
        inputs = processor(images=picture(99), text=[PROMPTS], return_tensors="pt")
        spread(model, lambda: model(**inputs), _LAST_LAYERS)
        if kind == "grounding_dino":  # or else every score is 1
            model.model.decoder.layer_norm.weight.data *= 0.1
    model.save_pretrained(folder := Path(_FOLDER.name, kind))
    processor.save_pretrained(folder)
    return folder


@cache
def prompted(kind, *settings):
    model = f'transformers = "{saved(kind)}" prompts = {PROMPTS}'.replace("'", '"')
    return Case(None, *settings, text=f"model {{ {model} }} input {{ height = 75 width = 100 }}")
