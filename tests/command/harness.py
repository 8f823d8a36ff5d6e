"""What the command's suites share: running omni, and a model whose every answer is known."""

import array
import json
import os
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("OMNI_BUILD", ROOT / "build"))
OMNI = BUILD / "tools/omni"
EMULATOR = os.environ.get("OMNI_TEST_EMULATOR", "").split()

# The chain model's logits depend on the last token alone: LOGIT for its successor, else 0.
END, VOCAB, LOGIT = 256, 264, 4.0
CHAINS = [b"1abc", b"2s", b"3de", b"5f", b"~~", "Gü€".encode()]
SUCCESSOR = {a: b for chain in CHAINS for a, b in zip(chain, chain[1:], strict=False)}
# The prompt ends in the number of messages, or in "~" for an answer without end.
TEMPLATE = (
    "{% for m in messages %}{{ m.content }}<end>{% endfor %}"
    "{% if messages[-1].content == 'forever' %}~{% else %}{{ messages | length }}{% endif %}"
)


def safetensors(tensors):
    header, data = {}, b""
    for name, (shape, values) in tensors.items():
        raw = array.array("f", values).tobytes()
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += raw
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def read_safetensors(data):
    """Each tensor as (shape, flat values)."""
    start = 8 + struct.unpack_from("<Q", data)[0]
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            begin, end = entry["data_offsets"]
            code = {"F32": "f", "I32": "i", "I64": "q"}[entry["dtype"]]
            tensors[name] = entry["shape"], list(array.array(code, data[start + begin : start + end]))
    return tensors


def chain_tensors():
    """One-hot embeddings, and a layer of zeros that lets them through."""
    n, inner = VOCAB, 32
    embedding, head = [0.0] * n * n, [0.0] * n * n
    for token in range(n):
        embedding[token * n + token] = 1.0
        head[SUCCESSOR.get(token, END) * n + token] = LOGIT / n**0.5
    tensors = {"model.embed_tokens": ([n, n], embedding), "lm_head": ([n, n], head)}
    layer = "model.layers.0."
    for name in "model.norm", layer + "input_layernorm", layer + "post_attention_layernorm":
        tensors[name] = [n], [1.0] * n
    for name in "self_attn.q", "self_attn.k", "self_attn.v", "mlp.gate", "mlp.up":
        tensors[f"{layer}{name}_proj"] = [inner, n], [0.0] * n * inner
    for name in "self_attn.o", "mlp.down":
        tensors[f"{layer}{name}_proj"] = [n, inner], [0.0] * n * inner
    return {name + ".weight": tensor for name, tensor in tensors.items()}


def chain_files():
    """A Hugging Face folder for the chain model, whose token ids are bytes."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    vocab = {chr(byte): byte for byte in visible}
    vocab |= {chr(256 + i): byte for i, byte in enumerate(hidden)}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    files = {
        "config.json": {
            "model_type": "llama",
            "vocab_size": VOCAB,
            "hidden_size": VOCAB,
            "intermediate_size": 32,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "head_dim": 32,
            "max_position_embeddings": 1 << 17,
            "rms_norm_eps": 1e-12,
            "tie_word_embeddings": False,
            "eos_token_id": END,
        },
        "generation_config.json": {"top_k": 1, "do_sample": True},
        "tokenizer.json": {
            "added_tokens": [{"id": END, "content": "<end>", "special": True, "normalized": False}],
            "pre_tokenizer": byte_level,
            "decoder": byte_level,
            "model": {"type": "BPE", "vocab": vocab, "merges": []},
        },
        "tokenizer_config.json": {"eos_token": "<end>", "chat_template": TEMPLATE},
    }
    files = {name: json.dumps(value).encode() for name, value in files.items()}
    return files | {"model.safetensors": safetensors(chain_tensors())}


class Case(unittest.TestCase):
    """Each test has an empty home and working folder, and no way to the network."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="omni-test-")))
        self.env = {k: v for k, v in os.environ.items() if k == "PATH" or k.endswith("SAN_OPTIONS")}
        self.env |= {"HOME": str(self.folder), "HF_HUB_OFFLINE": "1"}

    def chain_model(self, without=()):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        for name, data in chain_files().items():
            if name not in without:
                (folder / name).write_bytes(data)
        return folder

    def start(self, *words, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*EMULATOR, OMNI, *map(str, words)]
        process = subprocess.Popen(command, env=self.env, cwd=self.folder, **pipes | options)
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def omni(self, *words, status=0, says="", text=b"", **options):
        """Runs to the end, checks the status and a part of stderr, and gives stdout."""
        process = self.start(*words, **options)
        out, err = process.communicate(text, timeout=120)
        self.stderr = err.decode(errors="replace")
        self.assertEqual(process.returncode, status, self.stderr)
        self.assertIn(says, self.stderr)
        return out


def main():
    """Reports in the form that the C suites use."""
    result = unittest.main(exit=False).result
    for test, reason in result.skipped:
        print(f"SKIP: {test.id().rsplit('.', 1)[-1]}: {reason}")
    bad = {getattr(test, "test_case", test).id() for test, _ in result.failures + result.errors}
    print(f"Checks: {result.testsRun - len(result.skipped)}, Failures: {len(bad)}, Errors: 0")
    sys.exit(not result.wasSuccessful())
