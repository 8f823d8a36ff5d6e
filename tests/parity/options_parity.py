#!/usr/bin/env python3
"""Measure what each way of saving memory costs: the mean KL divergence from transformers in f32, and
its paired difference from the variant before it.

usage: options_parity.py OMNI TEXT FOLDER VARIANT...      (needs torch and transformers)

A variant is flags for the folder, such as "--weights=q4", or the path of a GGUF file of its model.
"""

import json
import subprocess
import sys
from pathlib import Path

import torch
from gguf_parity import STUDENT_95, WINDOW, WINDOWS, mean_kls, omni_logits
from transformers import AutoModelForCausalLM

if __name__ == "__main__":
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    torch.set_grad_enabled(False)
    omni, text, folder, *variants = sys.argv[1:]
    runs = [(folder, each.split()) if each.startswith("-") else (each, []) for each in variants]
    ids = json.loads(subprocess.check_output([omni, "tokenize", folder, "-f", text]))
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    samples = []
    for start in range(0, WINDOW * WINDOWS, WINDOW):
        window = ids[start : start + WINDOW]
        results = [omni_logits(omni, Path(path), window, *flags) for path, flags in runs]
        samples.append(mean_kls(model(torch.tensor([window])).logits[0], *results))
    columns = torch.stack(samples).T
    for i, (path, flags) in enumerate(runs):
        info = json.loads(subprocess.check_output([omni, "info", path, "--json", *flags]))
        gap = columns[i] - columns[max(i - 1, 0)]
        print(
            f"{variants[i]}: {info['weight_bytes'] / 1e6:.1f} MB, KL {columns[i].mean():.3g}, "
            f"difference {gap.mean():.2g} +- {STUDENT_95 * gap.std() / WINDOWS**0.5:.2g}"
        )
