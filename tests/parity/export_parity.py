#!/usr/bin/env python3
"""Load what `omni export` writes with plain transformers, and compare it with the original.

usage: export_parity.py OMNI [MODEL...]      (needs torch, transformers, peft and safetensors)

Without models it takes every fixture whose arithmetic has a stock architecture.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM
from transformers.models.auto.configuration_auto import CONFIG_MAPPING_NAMES

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


def report(label, value, bound):
    passed = value < bound
    print(f"{label}: {value:.2g}{'' if passed else f'  FAILED, the bound is {bound}'}", flush=True)
    return passed


def load(folder):
    model, info = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
    )
    assert not any(info.values()), info
    return model


def check_logits(omni, path, scratch, *flags):
    folder, out = scratch / "model", scratch / "logits.safetensors"
    subprocess.run([omni, "export", path, "--out", folder, *flags], check=True)
    config = json.loads((folder / "config.json").read_text())
    kind = config["model_type"]
    label = f"{' '.join([path.name, *flags])} as {kind}"
    if kind not in CONFIG_MAPPING_NAMES:
        print(f"{label}: no stock architecture")
        return True
    ids = torch.randint(config["vocab_size"], (1, 70), generator=torch.Generator().manual_seed(1))
    tokens = ",".join(map(str, ids[0].tolist()))
    words = ["--backend", "reference", "--tokens", tokens, "--out", out, *flags]
    subprocess.run([omni, "eval", path, *words], check=True)
    wanted, got = load_file(out)["logits"], load(folder)(ids).logits[0]
    error = ((got - wanted).norm(dim=-1) / wanted.norm(dim=-1)).max().item()
    return report(f"{label}, worst row's relative error", error, 1e-4)


def check_merge(omni, adapter, scratch):
    """Each merged weight is PEFT's f32 sum, rounded once. The order of summation may flip a tie."""
    base, folder = FIXTURES / adapter.name.replace("peft", "tiny"), scratch / "model"
    subprocess.run([omni, "export", base, "--lora", adapter, "--out", folder], check=True)
    model = load(base)
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    wanted = PeftModel.from_pretrained(model, adapter).merge_and_unload().state_dict()
    load(folder)
    wrong = total = 0
    for name, got in load_file(folder / "model.safetensors").items():
        rounded = wanted[name].to(got.dtype).float()
        wrong += ((got.float() - rounded).abs() > (1e-6 if got.dtype == torch.float32 else 0)).sum()
        total += got.numel()
    return report(f"{adapter.name} merged, share of weights that differ", wrong.item() / total, 1e-3)


@torch.no_grad()
def main(omni, *paths):
    checks = [(check_logits, Path(path)) for path in paths]
    if not paths:
        bare = next(FIXTURES.glob("omni-pth/*.pth"))
        folders = sorted([*FIXTURES.glob("omni-*"), *FIXTURES.glob("tiny-*")])
        models = [
            path if (path / "config.json").exists() else next(path.glob("*.pth")) for path in folders
        ]
        checks = [(check_logits, path) for path in models]
        checks += [(check_logits, bare, '--config={"inference_rope_scaling":1,"rope_theta":100}')]
        checks += [(check_merge, path) for path in sorted(FIXTURES.glob("peft-*"))]
    results = []
    for check, path, *flags in checks:
        with tempfile.TemporaryDirectory() as scratch:
            results.append(check(omni, path, Path(scratch), *flags))
    return not all(results)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
