#!/usr/bin/env python3
"""Compare the omni command with transformers in f32 on trained models.

usage: models_parity.py OMNI TEXT FOLDER...      (needs torch, transformers and safetensors)
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

TOKENS, PROMPT, GREEDY = 512, 16, 64
NDL_NAMES = {f"self_attn.{part}_proj": f"self_attn.{part}" for part in "qkvo"} | {
    "mlp.up_proj": "mlp.ffn1_proj",
    "mlp.gate_proj": "mlp.ffn2_proj",
    "mlp.down_proj": "mlp.o_proj",
}
TIERS = ["avx512", "avxvnni", "avx2", "portable"]


def omni_logits(omni, folder, ids, *flags, tier=""):
    with tempfile.TemporaryDirectory() as scratch:
        out = f"{scratch}/out.safetensors"
        command = [omni, "eval", folder, "--tokens", ",".join(map(str, ids)), "--out", out, *flags]
        subprocess.run(command, check=True, env=os.environ | {"OMNI_CPU_TIER": tier})
        return load_file(out)["logits"].double()


def mean_kl(wanted, got):
    p, q = wanted.log_softmax(-1), got.log_softmax(-1)
    return (p.exp() * (p - q)).sum(-1).mean().item()


def report(label, value, bound=None):
    passed = bound is None or value < bound
    print(f"  {label}: {value:.2g}{'' if passed else f'  FAILED, the bound is {bound}'}", flush=True)
    return passed


def omni_text(omni, folder, prompt):
    flags = ["--raw", "-p", prompt, "-n", str(GREEDY), "--temperature", "0"]
    return subprocess.run([omni, "run", folder, *flags], check=True, capture_output=True).stdout


def check_as_ndl(omni, folder, model, prompt):
    """A Llama under NDL's tensor names, untied as NDL is, writes the same text."""
    weights = {}
    for name, weight in model.state_dict().items():
        for old, new in NDL_NAMES.items():
            name = name.replace(old, new)
        weights[name] = weight.bfloat16()
    config = json.loads(Path(folder, "config.json").read_text())
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("model*"), dirs_exist_ok=True)
        config |= {"model_type": "Ndl", "tie_word_embeddings": False}
        Path(copy, "config.json").write_text(json.dumps(config))
        save_file(weights, f"{copy}/model.safetensors")
        wanted, got = omni_text(omni, folder, prompt), omni_text(omni, copy, prompt)
    differs = got != wanted or not wanted.strip()
    return report(f"under NDL's names, differences in {len(wanted)} bytes of text", differs, 1)


@torch.no_grad()
def check(omni, text, folder):
    print(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=f"{folder}/tokenizer.json")
    ids = tokenizer(text)["input_ids"][:TOKENS]
    wanted = model(torch.tensor([ids])).logits[0].double()

    got = omni_logits(omni, folder, ids, "--backend", "reference")
    error = ((got - wanted).norm(dim=-1) / wanted.norm(dim=-1)).max().item()
    results = [report("reference, worst row's relative error", error, 1e-4)]

    greedy = ids[:PROMPT]
    for _ in range(GREEDY):
        greedy.append(model(torch.tensor([greedy])).logits[0, -1].argmax().item())
    # If each of these is the best token after those before it, greedy decoding gives them all.
    chosen = omni_logits(omni, folder, greedy[:-1], "--backend", "reference").argmax(-1).tolist()
    wrong = sum(a != b for a, b in zip(chosen[PROMPT - 1 :], greedy[PROMPT:], strict=True))
    results.append(report(f"reference, wrong of {GREEDY} greedy tokens", wrong, 1))

    if model.config.model_type == "llama":
        results.append(check_as_ndl(omni, folder, model, tokenizer.decode(ids[:PROMPT])))

    for tier in TIERS:
        got = omni_logits(omni, folder, ids, "--backend", "cpu", tier=tier)
        results.append(report(f"cpu up to {tier}, mean KL", mean_kl(wanted, got), 1e-3))
    for weights in ("q8", "q4"):
        got = omni_logits(omni, folder, ids, "--backend", "cpu", "--weights", weights)
        report(f"cpu with weights={weights}, mean KL", mean_kl(wanted, got))
    return all(results)


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    outcomes = [check(sys.argv[1], Path(sys.argv[2]).read_text(), folder) for folder in sys.argv[3:]]
    sys.exit(not all(outcomes))
