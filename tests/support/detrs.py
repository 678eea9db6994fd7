"""A small model of each of transformers' kinds, saved as a fine-tuned one is."""

import tempfile
from functools import cache
from pathlib import Path

import torch
import transformers as t

from support.cases import Case
from support.pictures import HEIGHT, WIDTH, picture
from support.spreading import spread

_FOLDER = tempfile.TemporaryDirectory()
NAMES = ["cat", "dog", "cow", "hen"]
_LABELS = {"id2label": dict(enumerate(NAMES)), "label2id": {n: i for i, n in enumerate(NAMES)}}
_LAST_LAYERS = {
    r"class_(labels|embed)|score_head": (-1, 2.5),
    r"bbox_\w+(\.\d)?\.layers\.2": (0, 0.4),
    r"[qk]_proj|query$|key$": (0, 1.2),
}
_SHORT_SIDE = {"size": {"shortest_edge": 64, "longest_edge": 90}}
_SQUARE = {"size": {"height": 64, "width": 64}}


def _resnet(levels):
    stages = [f"stage{number}" for number in range(5 - levels, 5)]
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 16, 16, 32], "depths": [1] * 4}
    return t.ResNetConfig(**sizes, layer_type="basic", out_features=stages)


def _transformer(levels=1):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    both = {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in sizes.items()}
    return both | _LABELS | {"backbone_config": _resnet(levels), "d_model": 32, "num_queries": 20}


def _real_time():
    widths = {"encoder_in_channels": [16, 16, 32], "decoder_in_channels": [32] * 3}
    return _transformer(3) | widths | {"encoder_hidden_dim": 32, "decoder_layers": 2}


def _yolos():
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    return t.YolosConfig(
        **sizes, **_LABELS, intermediate_size=32, image_size=[96, 96], num_detection_tokens=20
    )


def _rf_detr():
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "mlp_ratio": 1}
    backbone = t.RfDetrDinov2Config(
        **sizes, image_size=96, patch_size=8, num_windows=2, out_indices=[1, 2]
    )
    heads = {"decoder_self_attention_heads": 2, "decoder_cross_attention_heads": 2}
    sizes = {"d_model": 32, "decoder_ffn_dim": 32, "decoder_layers": 1, "num_queries": 20}
    return t.RfDetrConfig(backbone_config=backbone, group_detr=1, **heads, **sizes, **_LABELS)


KINDS = {
    "detr": lambda: (t.DetrConfig(**_transformer()), t.DetrImageProcessor(**_SHORT_SIDE)),
    "table": lambda: (
        t.TableTransformerConfig(**_transformer()),
        t.DetrImageProcessor(
            size={"max_height": 96, "max_width": 96}, pad_size={"height": 128, "width": 96}
        ),
    ),
    "conditional": lambda: (
        t.ConditionalDetrConfig(**_transformer()),
        t.ConditionalDetrImageProcessor(**_SHORT_SIDE),
    ),
    "deformable": lambda: (
        t.DeformableDetrConfig(
            **_transformer(2) | {"d_model": 64, "decoder_layers": 2}, num_feature_levels=2
        ),
        t.DeformableDetrImageProcessor(**_SHORT_SIDE),
    ),
    "yolos": lambda: (_yolos(), t.YolosImageProcessor(**_SHORT_SIDE)),
    "rt_detr": lambda: (t.RTDetrConfig(**_real_time()), t.RTDetrImageProcessor(**_SQUARE)),
    "rt_detr_v2": lambda: (t.RTDetrV2Config(**_real_time()), t.RTDetrImageProcessor(**_SQUARE)),
    "d_fine": lambda: (
        t.DFineConfig(**_real_time(), depth_mult=0.34),
        t.RTDetrImageProcessor(**_SQUARE),
    ),
    "rf_detr": lambda: (_rf_detr(), t.RfDetrImageProcessor(**_SQUARE)),
}


@cache
def saved(kind):
    is_a_segmenter = kind == "rf_detr_seg"
    config, processor = KINDS["rf_detr" if is_a_segmenter else kind]()
    if is_a_segmenter:  # with four, nothing could tell its scores from its boxes
        config.num_labels = 8
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        build = t.AutoModelForObjectDetection.from_config
        model = (t.RfDetrForInstanceSegmentation if is_a_segmenter else build)(config)
        for name, parameter in model.named_parameters():
            if name.endswith(("position_embeddings", "detection_tokens")):
                parameter.data.normal_()
        pixels = processor(picture(99), return_tensors="pt")["pixel_values"]
        spread(model, lambda: model(pixel_values=pixels), _LAST_LAYERS)
    model.save_pretrained(folder := Path(_FOLDER.name, kind))
    processor.save_pretrained(folder)
    return folder


@cache
def detr(kind, *settings):
    size = f"input {{ height = {HEIGHT} width = {WIDTH} }}"
    return Case(None, *settings, text=f'model {{ transformers = "{saved(kind)}" }}\n{size}')
