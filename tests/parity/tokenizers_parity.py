#!/usr/bin/env python3
"""Checks that `omni tokenize` gives the reference's ids on a seeded, mixed corpus.

That is tokenizers for tokenizer.json, transformers for other folders, and llama.cpp for GGUF.
With --library it also checks decoding, and times both sides on one thread.
"""

import argparse
import ctypes
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
import unicodedata
from pathlib import Path

os.environ["TOKENIZERS_PARALLELISM"] = "false"
from tokenizers import Tokenizer

PROSE = """the of and a to in was he she it that once upon time little girl dog said went home happy
because weather tokenizer international misunderstanding don't we'll I'm THEY'RE it's O'Neil naïve
größe café İstanbul ΟΔΟΣ привет мир שלום مرحبا नमस्ते ภาษาไทย 한국어 ﬁnal Ｆｕｌｌ x² ½ 3.14 1,000,000
2024 007 e-mail https://example.com/a?b=c&d=1"""
WORDS = PROSE.split()
CODE = [
    "def {0}({1}, *args):\n    return {1}[{2}:] + [None]  # {0}\n",
    "for (size_t i = 0; i < {2}; i++) {{\n\t{0}->{1} |= 0x{2}ULL;\n}}\n",
    '{{"{0}": [{2}, true, "{1}\\n"]}},\r\n',
    "<div class='{0}'>{1} &amp; {2}</div>\n\n",
]
HAN = "的一是不了人我在有他这为之大来以个中上们到说国和地也子时道出而要于就下得可你年生"
HAN += "日本語です、。，！"
EMOJI = ["😀", "👍🏽", "👨‍👩‍👧", "🇯🇵", "❤️", "1️⃣", "🫠", "✨"]
SPACES = " \t\n\r\x0b\x0c\x1c\x1f\x00\x85\xa0\u1680\u180e\u2003\u200b\u2028\u2029\u202f\u3000\ufeff"


def corpus(size: int, seed: int, added: list[str]) -> str:
    rng = random.Random(seed)

    def some(items, most, between=""):
        return between.join(rng.choices(items, k=rng.randint(1, most)))

    def any_character():
        code = rng.randrange(rng.choice([0x400, 0x3400, 0x10000, 0x20000, 0x33000]))
        return "?" if 0xD800 <= code < 0xE000 else chr(code)

    makers = [
        (8, lambda: some(WORDS, 20, " ").capitalize() + rng.choice([". ", "!\n", "?\n\n", ", ", ""])),
        (3, lambda: rng.choice(CODE).format(*rng.choices(WORDS, k=2), rng.randrange(10**6))),
        (3, lambda: some(HAN, 30)),
        (2, lambda: some(EMOJI, 4)),
        (3, lambda: some(SPACES, 5) + rng.choice(" \n\t") * rng.randrange(12)),
        (4, lambda: "".join(any_character() + rng.choice(["", "", "a", "1", " "]) for _ in range(8))),
        (1, lambda: some("ae\u0301\u0308\u0323\u0334\u1100\u1161\u11a7\u11a8가", 6)),
        (1, lambda: rng.choice(["", " "]) + rng.choice(added or [""]) + rng.choice(["", " ", "\n"])),
    ]
    weights, functions = zip(*makers, strict=True)
    parts = []
    while size > 0:
        parts.append(rng.choices(functions, weights)[0]())
        size -= len(parts[-1].encode())
    return "".join(parts)


class Library:
    """One tokenizer, through the C ABI."""

    def __init__(self, path: str, folder: Path):
        self.c = ctypes.CDLL(path)
        self.c.omni_buffer_data.restype = ctypes.c_void_p
        self.c.omni_buffer_length.restype = ctypes.c_size_t
        self.handle = self.call("omni_tokenizer_load", bytes(folder))
        self.options = self.call("omni_options_create")
        self.c.omni_options_set(self.options, b"show_special", b"true", None)

    def call(self, name, *arguments):
        result = ctypes.c_void_p()
        if status := getattr(self.c, name)(*arguments, ctypes.byref(result), None):
            raise RuntimeError(f"{name} gave status {status}")
        return result

    def convert(self, name, data, element_size) -> bytes:
        buffer = self.call(name, self.handle, data, ctypes.c_size_t(len(data)), self.options)
        size = self.c.omni_buffer_length(buffer) * element_size
        result = ctypes.string_at(self.c.omni_buffer_data(buffer), size)
        self.c.omni_buffer_release(buffer)
        return result

    def encode(self, text: bytes) -> bytes:
        return self.convert("omni_tokenizer_encode", text, 4)

    def decode(self, ids: list[int]) -> str:
        return self.convert("omni_tokenizer_decode", (ctypes.c_int32 * len(ids))(*ids), 1).decode()


def same(what: str, got, wanted) -> bool:
    if got != wanted:
        at = len(os.path.commonprefix([got, wanted]))
        near = slice(max(at - 4, 0), at + 6)
        print(f"  {what} differ at {at}: {got[near]!r}, not {wanted[near]!r}")
    return got == wanted


def best_time(function) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
        del result
    return min(times)


def load_reference(folder: Path) -> Tokenizer:
    if (folder / "tokenizer.json").exists():
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder).backend_tokenizer


def printed_ids(command: list, text: str) -> list[int]:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(text.encode())
        done = subprocess.run([*command, "-f", file.name], capture_output=True, check=False)
    if done.returncode:
        sys.exit(done.stderr.decode(errors="replace")[-2000:])
    return json.loads(done.stdout)


def check_gguf(path: Path, arguments: argparse.Namespace) -> bool:
    if not arguments.llama_tokenize:
        sys.exit(f"{path}: a GGUF file needs --llama-tokenize")
    # Finding the markers in the raw bytes is much quicker than the gguf package.
    with path.open("rb") as file:
        found = re.findall(rb"\0{7}(<\|\w+\|>|</?[a-z_]+>|\[/?[A-Z_]+\])", file.read(16 << 20))
    text = corpus(arguments.bytes, arguments.seed, sorted({each.decode() for each in found}))
    # llama.cpp's character classes are those of Unicode 15.1.
    text = re.sub(r"[^\0-\x7f]", lambda m: "?" if is_unassigned(m[0]) else m[0], text)
    wanted = printed_ids([arguments.llama_tokenize, "-m", path, "--ids", "--no-escape"], text)
    print(f"{path.name}: {len(wanted)} tokens")
    good = same("ids", printed_ids([arguments.omni, "tokenize", path], text), wanted)
    if arguments.library:
        ours, data = Library(arguments.library, path), text.encode()
        load = best_time(lambda: Library(arguments.library, path))
        speed = len(data) / best_time(lambda: ours.encode(data))
        print(f"  load {load * 1e3:.1f} ms, encode {speed / 1e6:.1f} MB/s")
    return good


def is_unassigned(character: str) -> bool:
    return unicodedata.category(character) == "Cn"


def check(folder: Path, arguments: argparse.Namespace) -> bool:
    if folder.is_file():
        return check_gguf(folder, arguments)
    reference = load_reference(folder)
    added = sorted(token.content for token in reference.get_added_tokens_decoder().values())
    text = corpus(arguments.bytes, arguments.seed, added)
    wanted = reference.encode(text).ids
    print(f"{folder.name}: {len(wanted)} tokens")
    good = same("ids", printed_ids([arguments.omni, "tokenize", folder], text), wanted)
    if not arguments.library:
        return good

    ours = Library(arguments.library, folder)
    noise = random.Random(arguments.seed).choices(range(reference.get_vocab_size() + 4), k=20000)
    for ids in wanted, noise:
        good &= same("texts", ours.decode(ids), reference.decode(ids, skip_special_tokens=False))
    data = text.encode()
    # Without offsets and in short texts, the reference is at its fastest.
    parts = [text[at : at + 2000] for at in range(0, len(text), 2000)]
    times = [
        best_time(lambda: Library(arguments.library, folder)),
        best_time(lambda: load_reference(folder)),
        best_time(lambda: ours.encode(data)),
        best_time(lambda: reference.encode_batch_fast(parts)),
    ]
    print(
        f"  load {times[0] * 1e3:.1f} ms (reference {times[1] * 1e3:.1f}), encode "
        f"{len(data) / times[2] / 1e6:.1f} MB/s (reference {len(data) / times[3] / 1e6:.1f})"
    )
    return good


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("omni", help="the path of the omni command")
    parser.add_argument("folders", nargs="+", type=Path, help="model folders and GGUF files")
    parser.add_argument("--llama-tokenize", help="the path of llama.cpp's llama-tokenize")
    parser.add_argument("--library", help="the path of libomni.so")
    parser.add_argument("--bytes", type=int, default=1 << 20, help="the size of the corpus")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    failures = sum(not check(folder, arguments) for folder in arguments.folders)
    print(f"{failures} of {len(arguments.folders)} tokenizers differ")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
