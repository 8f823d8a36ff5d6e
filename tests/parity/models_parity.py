#!/usr/bin/env python3
"""Compare the omni command with transformers in f32 on trained models.

usage: models_parity.py OMNI TEXT FOLDER...      (needs torch, transformers and safetensors)
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

TOKENS, PROMPT, GREEDY = 512, 16, 64
TIERS = ["avx512bf16", "avx512", "avx2", "portable"]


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
