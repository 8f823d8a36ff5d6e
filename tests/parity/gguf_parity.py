#!/usr/bin/env python3
"""Compare the omni command with llama.cpp on GGUF files: the token ids, and each one's mean KL
divergence from transformers in f32 on the same file's dequantised weights.

usage: gguf_parity.py OMNI LIBLLAMA TEXT FILE...      (needs torch, transformers, accelerate, gguf)
"""

import ctypes
import json
import subprocess
import sys
import tempfile
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int32, c_void_p
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

WINDOW, WINDOWS = 500, 40
STUDENT_95 = 2.023  # for 40 samples; a window is one, as the tokens within it are not independent


class Defaults(ctypes.Structure):
    """Room for any of llama.cpp's parameter structs, which only go back to it unchanged."""

    _fields_ = [("words", ctypes.c_uint64 * 64)]


class Batch(ctypes.Structure):
    _fields_ = [("count", c_int32)] + [
        (name, c_void_p) for name in ("token", "embd", "pos", "n_seq_id", "seq_id", "logits")
    ]


class Peer:
    """llama.cpp with its default settings."""

    def __init__(self, library: str, path: Path) -> None:
        self.library = ctypes.CDLL(library)
        self.quiet = ctypes.CFUNCTYPE(None, c_int32, c_char_p, c_void_p)(lambda *_: None)
        self.call("log_set", None, self.quiet, None)
        self.call("backend_init", None)
        defaults = self.call("model_default_params", Defaults)
        self.model = self.handle("model_load_from_file", bytes(path), defaults)
        defaults = self.call("context_default_params", Defaults)
        self.context = self.handle("init_from_model", self.model, defaults)
        self.vocab = self.handle("model_get_vocab", self.model)
        self.call("set_n_threads", None, self.context, 1, 1)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        function = self.library["llama_" + name]
        function.restype = result
        return function(*arguments)

    def handle(self, name: str, *arguments: Any) -> c_void_p:
        return c_void_p(self.call(name, c_void_p, *arguments) or sys.exit(f"llama_{name} failed"))

    def tokenize(self, text: bytes) -> list[int]:
        ids, yes = (c_int32 * (len(text) + 2))(), c_bool(True)
        count = self.call("tokenize", c_int32, self.vocab, text, len(text), ids, len(ids), yes, yes)
        return list(ids[:count])

    def logits(self, ids: list[int]) -> torch.Tensor:
        self.call("memory_clear", None, self.handle("get_memory", self.context), c_bool(True))
        tokens, wanted = (c_int32 * len(ids))(*ids), (c_bool * len(ids))(*[True] * len(ids))
        batch = Batch(len(ids), token=ctypes.addressof(tokens), logits=ctypes.addressof(wanted))
        if self.call("decode", c_int32, self.context, batch):
            sys.exit("llama_decode failed")
        count = len(ids) * self.call("vocab_n_tokens", c_int32, self.vocab)
        values = self.call("get_logits", POINTER(c_float * count), self.context).contents
        return torch.frombuffer(values, dtype=torch.float32).view(len(ids), -1)

    def close(self) -> None:
        self.call("free", None, self.context)
        self.call("model_free", None, self.model)


def omni_logits(omni: str, path: Path, ids: list[int], *more: str) -> torch.Tensor:
    with tempfile.TemporaryDirectory() as scratch:
        out = f"{scratch}/out.safetensors"
        flags = ["--backend", "cpu", "--threads", "1", "--outputs", "logits", "--out", out, *more]
        subprocess.run([omni, "eval", path, "--tokens", ",".join(map(str, ids)), *flags], check=True)
        return load_file(out)["logits"]


def mean_kls(wanted: torch.Tensor, *results: torch.Tensor) -> torch.Tensor:
    """In f64, a few rows at a time so that they stay in the cache."""
    sums = torch.zeros(len(results), dtype=torch.float64)
    for rows, *others in zip(wanted.split(2), *(each.split(2) for each in results), strict=True):
        log_p = rows.double().log_softmax(-1)
        log_q = torch.stack(others).double().log_softmax(-1)
        sums += (log_p - log_q).flatten(1) @ log_p.exp().flatten()
    return sums / len(wanted)


def check(omni: str, library: str, text: Path, path: Path) -> bool:
    peer = Peer(library, path)
    ids = peer.tokenize(text.read_bytes())
    if len(ids) < WINDOW * WINDOWS:
        sys.exit(f"{text} has fewer than {WINDOW * WINDOWS} tokens")
    same = json.loads(subprocess.check_output([omni, "tokenize", path, "-f", text])) == ids
    loader: Any = AutoModelForCausalLM
    model = loader.from_pretrained(path.parent, gguf_file=path.name, dtype=torch.float32)
    samples = []
    for start in range(0, WINDOW * WINDOWS, WINDOW):
        window = ids[start : start + WINDOW]
        wanted = model(torch.tensor([window])).logits[0]
        samples.append(mean_kls(wanted, omni_logits(omni, path, window), peer.logits(window)))
    peer.close()

    ours, theirs = torch.stack(samples).T
    gap, margin = (ours - theirs).mean(), STUDENT_95 * (ours - theirs).std() / WINDOWS**0.5
    verdict = "HIGHER" if not gap <= margin else "lower" if gap < -margin else "level"
    print(
        f"{path.name}: {len(ids)} ids {'equal' if same else 'DIFFER'}; KL omni {ours.mean():.3g}, "
        f"llama.cpp {theirs.mean():.3g}, difference {gap:.2g} +- {margin:.2g}: {verdict}",
        flush=True,
    )
    return same and verdict != "HIGHER"


if __name__ == "__main__":
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    torch.set_grad_enabled(False)
    command, peer_library, text_path, *files = sys.argv[1:]
    outcomes = [check(command, peer_library, Path(text_path), Path(file)) for file in files]
    sys.exit(not all(outcomes))
