#!/usr/bin/env python3
"""Write a published model's shape with seeded random bf16 weights, for timing only.

The same weights go to OUT/SHAPE (a Hugging Face folder) and OUT/SHAPE-BF16.gguf, which
llama-quantize can turn into other types. Needs numpy and gguf.
"""

import argparse
import json
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray


class Shape(NamedTuple):
    model_type: str
    num_hidden_layers: int
    hidden_size: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    intermediate_size: int
    vocab_size: int
    num_experts: int = 0
    num_experts_per_tok: int = 0


SHAPES = {
    "omni-64m": Shape("qwen3", 8, 768, 8, 4, 96, 2432, 6400),
    "omni-moe": Shape("qwen3_moe", 8, 768, 8, 4, 96, 2432, 6400, 4, 1),
    "smol-135m": Shape("llama", 30, 576, 9, 3, 64, 1536, 49152),
    "qwen3-0.6b": Shape("qwen3", 28, 1024, 16, 8, 128, 3072, 151936),
    "llama-1b": Shape("llama", 16, 2048, 32, 8, 64, 8192, 128256),
    "llama-7b": Shape("llama", 32, 4096, 32, 32, 128, 11008, 32000),
    "ndl-dense": Shape("llama", 12, 1600, 16, 16, 100, 7800, 60930),
    # NDL's routed experts and heads. The peers' qwen3_moe has no shared expert.
    "ndl-moe": Shape("qwen3_moe", 12, 1600, 32, 32, 50, 1024, 60930, 15, 4),
    "many-experts": Shape("qwen3_moe", 8, 1024, 16, 4, 128, 512, 32000, 64, 8),
}
CONTEXT, THETA, EPSILON = 32768, 1e6, 1e-6
BF16_ONE = 0x3F80
SLACK = 1 << 20

Tensors = dict[str, NDArray[np.uint16]]


def tensor_shapes(shape: Shape) -> Iterator[tuple[str, tuple[int, ...]]]:
    hidden, inner = shape.hidden_size, shape.intermediate_size
    queries = shape.num_attention_heads * shape.head_dim
    keys = shape.num_key_value_heads * shape.head_dim
    yield "model.embed_tokens", (shape.vocab_size, hidden)
    yield "model.norm", (hidden,)
    for layer in (f"model.layers.{i}" for i in range(shape.num_hidden_layers)):
        yield f"{layer}.input_layernorm", (hidden,)
        yield f"{layer}.post_attention_layernorm", (hidden,)
        yield f"{layer}.self_attn.q_proj", (queries, hidden)
        yield f"{layer}.self_attn.k_proj", (keys, hidden)
        yield f"{layer}.self_attn.v_proj", (keys, hidden)
        yield f"{layer}.self_attn.o_proj", (hidden, queries)
        if shape.model_type != "llama":
            yield f"{layer}.self_attn.q_norm", (shape.head_dim,)
            yield f"{layer}.self_attn.k_norm", (shape.head_dim,)
        stack, ffn = ((shape.num_experts,), "mlp.experts") if shape.num_experts else ((), "mlp")
        if stack:
            yield f"{layer}.mlp.gate", (*stack, hidden)
        yield f"{layer}.{ffn}.gate_proj", (*stack, inner, hidden)
        yield f"{layer}.{ffn}.up_proj", (*stack, inner, hidden)
        yield f"{layer}.{ffn}.down_proj", (*stack, hidden, inner)


def layer_weights(shape: Shape) -> float:
    """The weights of the layers that one token is multiplied by."""
    used = shape.num_experts_per_tok / max(shape.num_experts, 1)
    layers = (dims for name, dims in tensor_shapes(shape) if "layers" in name)
    return sum(math.prod(dims) * (used if len(dims) == 3 else 1) for dims in layers)


def read_share(shape: Shape) -> float:
    """The share of all weights that generating one token reads."""
    total = sum(math.prod(dims) for _, dims in tensor_shapes(shape))
    return (layer_weights(shape) + shape.vocab_size * shape.hidden_size) / total


def random_tensors(shape: Shape) -> Tensors:
    """Each matrix is a window on one run of random numbers, so large shapes need little memory."""
    rng = np.random.default_rng(0)
    shapes = dict(tensor_shapes(shape))
    count = max(map(math.prod, shapes.values())) + SLACK
    values = rng.standard_normal(count, dtype=np.float32) * np.float32(0.02)
    bits = (values.view(np.uint32) >> 16).astype(np.uint16)
    return {
        name: bits[rng.integers(SLACK) :][: math.prod(dims)].reshape(dims)
        if len(dims) > 1
        else np.full(dims, BF16_ONE, np.uint16)
        for name, dims in shapes.items()
    }


def write_folder(shape: Shape, tensors: Tensors, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    config = {key: value for key, value in shape._asdict().items() if value} | {
        "max_position_embeddings": CONTEXT,
        "rope_theta": THETA,
        "rms_norm_eps": EPSILON,
        "tie_word_embeddings": True,
    }
    if shape.num_experts:
        config |= {"moe_intermediate_size": shape.intermediate_size, "norm_topk_prob": True}
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    header, offset = {}, 0
    for name, bits in tensors.items():
        span = [offset, offset := offset + bits.nbytes]
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": bits.shape, "data_offsets": span}
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as out:
        out.write(struct.pack("<Q", len(text)) + text)
        for bits in tensors.values():
            out.write(bits.data)


def write_gguf(shape: Shape, tensors: Tensors, path: Path) -> None:
    family = shape.model_type.replace("_", "")
    out = gguf.GGUFWriter(path, family)
    out.add_block_count(shape.num_hidden_layers)
    out.add_context_length(CONTEXT)
    out.add_embedding_length(shape.hidden_size)
    out.add_feed_forward_length(shape.intermediate_size)
    out.add_head_count(shape.num_attention_heads)
    out.add_head_count_kv(shape.num_key_value_heads)
    out.add_key_length(shape.head_dim)
    out.add_value_length(shape.head_dim)
    out.add_rope_dimension_count(shape.head_dim)
    out.add_rope_freq_base(THETA)
    out.add_layer_norm_rms_eps(EPSILON)
    out.add_vocab_size(shape.vocab_size)
    if shape.num_experts:
        out.add_expert_count(shape.num_experts)
        out.add_expert_used_count(shape.num_experts_per_tok)
        out.add_expert_feed_forward_length(shape.intermediate_size)
    out.add_tokenizer_model("no_vocab")
    architecture = {name: key for key, name in gguf.MODEL_ARCH_NAMES.items()}[family]
    names = gguf.get_tensor_name_map(architecture, shape.num_hidden_layers)
    for name, bits in tensors.items():
        target = f"{names.get_name(name)}.weight"
        if bits.ndim == 1:
            out.add_tensor(target, np.ones(bits.shape, np.float32))
            continue
        if name.endswith("mlp.gate"):
            out.add_tensor(target, (bits.astype(np.uint32) << 16).view(np.float32))
            continue
        # GGUF's Llama rotates neighbouring elements, so it interleaves the halves of each head.
        paired = shape.model_type == "llama" and name.endswith(("q_proj", "k_proj"))
        rows = (
            bits.reshape(-1, 2, shape.head_dim // 2, bits.shape[1]).swapaxes(1, 2) if paired else bits
        )
        raw = rows.reshape(bits.shape).view(np.uint8)
        out.add_tensor(target, raw, raw_dtype=gguf.GGMLQuantizationType.BF16)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    shape = SHAPES[arguments.shape]
    tensors = random_tensors(shape)
    write_folder(shape, tensors, arguments.out / arguments.shape)
    write_gguf(shape, tensors, arguments.out / f"{arguments.shape}-BF16.gguf")


if __name__ == "__main__":
    main()
