"""Writes seeds, dictionaries and a model for the fuzzers, from the fixtures and the source."""

import json
import re
import shutil
import struct
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
FIXTURES = ROOT / "tests/fixtures"
Seeds = Iterator[bytes]


def parts(*items: object) -> bytes:
    """What fuzz_part takes apart. A path stands for its file, and None for no file."""

    def encode(item: object) -> bytes:
        if isinstance(item, Path):
            if not item.exists():
                return b""
            return encode(
                json.loads(item.read_bytes()) if item.suffix == ".json" else item.read_bytes()
            )
        if isinstance(item, str):
            return item.encode()
        if item is None or isinstance(item, bytes):
            return item or b""
        return json.dumps(item, separators=(",", ":"), ensure_ascii=False).encode()

    return b"\n====\n".join(map(encode, items))


def split(weights: Path) -> tuple[bytes, bytes]:
    """The header and the data of a safetensors file."""
    file = weights.read_bytes()
    end = 8 + struct.unpack_from("<Q", file)[0]
    return file[8:end].rstrip(), file[end:]


def safetensors() -> Seeds:
    for weights in sorted(FIXTURES.glob("tiny-*/model.safetensors")):
        yield parts(
            split(weights)[0], *map(weights.with_name, ["config.json", "generation_config.json"])
        )
    weights = FIXTURES / "peft-llama/adapter_model.safetensors"
    yield parts(split(weights)[0], None, None, None, weights.with_name("adapter_config.json"))
    weights = FIXTURES / "tiny-mistral/model.safetensors"
    header = split(weights)[0]
    index = {"weight_map": dict.fromkeys(json.loads(header), "shard")}
    yield parts(header, weights.with_name("config.json"), None, index)
    yield split(FIXTURES / "torch/expected.safetensors")[0]


def gguf() -> Seeds:
    for path in sorted(FIXTURES.glob("*/*.gguf")):
        if "-of-" not in path.name:
            yield parts(path)
    yield parts(None, *sorted(FIXTURES.glob("gguf/*-of-*.gguf")))


def torch() -> Seeds:
    for path in sorted(FIXTURES.glob("*/*.pth")):
        if path.stat().st_size < 50_000:
            yield parts(path)


def tokenizer() -> Seeds:
    config = FIXTURES / "chat/tokenizer_config.json"
    cases = json.loads((FIXTURES / "tokenizers/cases.json").read_bytes())
    texts = cases["texts"]
    for i, case in enumerate(cases["cases"]):
        whole = json.loads((FIXTURES / f"tokenizers/{case['base']}.json").read_bytes())
        whole |= case["patch"] | {"model": whole["model"] | case["patch"].get("model", {})}
        yield parts(texts[i % len(texts)], None, whole)
    yield parts(texts[0], config, config.with_name("tokenizer.json"))
    folder = FIXTURES / "vocabularies"
    added = {"added_tokens_decoder": {"400": {"content": "<new>", "special": True, "lstrip": True}}}
    for path in sorted(folder.glob("*.model")):
        yield parts(texts[6], added | {"add_bos_token": True, "legacy": False}, None, path)
    names = {"bos_token": {"content": "<s>"}, "additional_special_tokens": ["<u>"]}
    yield parts(
        texts[0], added, None, None, folder / "vocab.json", folder / "merges.txt", names, {"<a>": 401}
    )


def template() -> Seeds:
    lines, _, refused = (ROOT / "scripts/fixtures/templates.txt").read_text().partition("\nrefused\n")
    for source in lines.split("\n\n") + refused.splitlines():
        yield parts(source)
    request = json.loads((FIXTURES / "chat/cases.json").read_bytes())["request"]
    tools = [{"type": "function", "function": {"name": "f", "parameters": request["schema"]}}]
    yield parts(
        "{{ tools | tojson(indent=2) }}{{ messages }}",
        {"messages": request["messages"], "tools": tools},
    )
    call = '{"name": "f", "arguments": {"a": [1, "\\""]}}'
    for signs, answer in {
        "<think><tool_call></tool_call>": f"<think> a </think>\nb <tool_call>\n{call}\n</tool_call>",
        "[THINK][TOOL_CALLS][ARGS]": '[THINK]a[/THINK][TOOL_CALLS]f[CALL_ID]1[ARGS]{"a": 1}',
        "[TOOL_CALLS][AVAILABLE_TOOLS]": f"[TOOL_CALLS] [{call}, {call}]",
        '<|start_header_id|>ipython"parameters": ': f"{call}; {call}<|python_tag|>{call}",
    }.items():
        yield parts(signs, None, answer)


def constraint() -> Seeds:
    for group in json.loads((FIXTURES / "constraints.json").read_bytes()):
        kind = bytes([["json_schema", "regex", "grammar"].index(group["option"])])
        for source, verdicts in group["cases"]:
            yield kind + parts(source, group["texts"][verdicts.rfind("1")])


def session() -> Seeds:
    """The target saves its own."""
    yield (FIXTURES / "session-v1.bin").read_bytes()


def calls() -> Seeds:
    random = Random(1)
    for _ in range(40):
        yield random.randbytes(100)


def http() -> Seeds:
    for path in "/health", "/metrics", "/v1/models", "/v1/models/tiny":
        yield parts(f"GET {path} HTTP/1.1\r\nHost: a.example:80\r\nAuthorization: Bearer a")
    page = "Origin: https://a.example\r\nAccess-Control-Request-Headers: a"
    yield parts(f"OPTIONS /v1/completions HTTP/1.1\r\nHost: [::1]\r\n{page}")
    user = {"role": "user", "content": "a"}
    schema = {"type": "object", "properties": {"a": {"enum": [1, "b"]}}, "required": ["a"]}
    tool = {"type": "function", "function": {"name": "f", "parameters": schema, "strict": True}}
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    history = [
        {"role": "developer", "content": [{"type": "text", "text": "é"}]},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "a"}], "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "2"},
    ]
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [tool]}}
    shared: list[dict[str, object]] = [
        {"temperature": 0.5, "top_p": 0.9, "top_k": 5, "min_p": 0.1, "seed": -1, "n": 2},
        {"stream": True, "stream_options": {"include_usage": True}, "stop": ["a", "é"]},
        {"logit_bias": {"5": -100}, "repetition_penalty": 1.5, "stop_token_ids": [3]},
        {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}},
        {"regex": "[a-c]+é", "ignore_eos": True, "max_tokens": 9},
        {"grammar": 'root ::= "a" root?', "frequency_penalty": 1, "presence_penalty": -1},
    ]
    bodies: dict[str, list[dict[str, object]]] = {
        "chat/completions": [
            *({"messages": [user]} | more for more in shared),
            {"messages": history, "logprobs": True, "top_logprobs": 2, "max_completion_tokens": 2},
            {"messages": [user], "tools": [tool], "tool_choice": allowed, "max_tokens": 60},
            {
                "messages": [user],
                "tools": [tool],
                "tool_choice": tool,
                "max_tokens": 60,
                "stream": True,
            },
            {
                "messages": history[:2],
                "continue_final_message": True,
                "chat_template_kwargs": {"a": 1},
            },
        ],
        "completions": [
            *({"prompt": "a"} | more for more in shared),
            {
                "prompt": ["é", [1, 2]],
                "echo": True,
                "logprobs": 2,
                "n": 2,
                "best_of": 2,
                "suffix": "",
            },
        ],
        "embeddings": [{"input": [[1], "a"], "encoding_format": "base64"}, {"input": "a"}],
    }
    for path, each in bodies.items():
        for body in each:
            yield parts(f"POST /v1/{path} HTTP/1.0", body)
        yield parts(f"POST /v1/{path} HTTP/1.1\r\nExpect: 100-continue", each[1], "leaves")


# Each target's seeds, and the source whose strings make its dictionary.
TARGETS: dict[str, tuple[Callable[[], Seeds], list[str]]] = {
    "safetensors": (safetensors, ["core/model/*.c", "core/formats/safetensors.c"]),
    "gguf": (gguf, ["core/formats/gguf*.c", "core/text/gguf.c", "core/text/presets.c"]),
    "torch": (torch, ["core/formats/torch*.c", "core/model/names.c"]),
    "tokenizer": (tokenizer, ["core/text/hf/*.c"]),
    "template": (template, ["core/text/jinja/*.c", "core/text/chat.c", "core/reply/forms.c"]),
    "constraint": (constraint, ["core/grammar/*.c"]),
    "session": (session, ["core/api/options.def"]),
    "http": (http, ["tools/server/*.c", "core/reply/tools.c"]),
    "calls": (calls, ["core/api/options.def"]),
}


def dictionary(patterns: list[str]) -> str:
    words = {"2147483647", "4294967296", "9223372036854775807", "1e999", "null", "\\x0a====\\x0a"}
    for pattern in patterns:
        for path in ROOT.glob(pattern):
            words.update(
                re.findall(r'"([^"\\\s]{2,40})"', path.read_text().encode("ascii", "ignore").decode())
            )
    return "".join(f'"{word}"\n' for word in sorted(words) if not word.endswith(".h"))


def write_model(folder: Path) -> None:
    """It has full and windowed layers, and its embedding is repeated to fit the chat tokenizer."""
    source, rows = FIXTURES / "tiny-gemma2", 272
    shutil.copytree(FIXTURES / "chat", folder)
    config = json.loads((source / "config.json").read_bytes())
    (folder / "config.json").write_bytes(
        parts(config | {"vocab_size": rows, "max_position_embeddings": 256})
    )
    text, old = split(source / "model.safetensors")
    header, data = json.loads(text), b""
    del header["__metadata__"]
    for entry in header.values():
        start, end = entry["data_offsets"]
        values = old[start:end]
        if entry["shape"][0] == config["vocab_size"]:
            values = (values * rows)[: len(values) // entry["shape"][0] * rows]
            entry["shape"][0] = rows
        entry["data_offsets"] = [len(data), len(data) + len(values)]
        data += values
    (folder / "model.safetensors").write_bytes(
        struct.pack("<Q", len(parts(header))) + parts(header) + data
    )


def main(out: Path) -> None:
    shutil.rmtree(out, ignore_errors=True)
    write_model(out / "model")
    for name, (seeds, sources) in TARGETS.items():
        (out / name).mkdir()
        for i, seed in enumerate(seeds()):
            (out / name / str(i)).write_bytes(seed)
        (out / f"{name}.dict").write_text(dictionary(sources))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
