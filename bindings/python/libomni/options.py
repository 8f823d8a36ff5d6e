"""The library's options as keyword arguments. It checks the values; these classes give the types."""

import difflib
import functools
import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict

from libomni import _abi

if TYPE_CHECKING:
    from libomni.session import Adapter


class HasSchema(Protocol):
    """A pydantic model's class, for one."""

    def model_json_schema(self) -> dict[str, Any]: ...


class RuntimeOptions(TypedDict, total=False):
    plugin_dir: _abi.StrPath
    threads: int


class ModelOptions(RuntimeOptions, total=False):
    backend: str
    weights: Literal["file", "q8", "q4"]
    pack_bf16: bool
    draft_copy: Literal["auto", "load", "off"]
    tokenizer: _abi.StrPath
    config: Mapping[str, Any]
    context: int
    cache_tokens: int
    kv: Literal["full", "q8"]
    chunk: int
    shortcuts: bool
    draft_lookup: bool
    draft_tokens: int
    device_top_k: bool
    reuse: bool
    reuse_bytes: int


class TextOptions(TypedDict, total=False):
    add_special: bool
    parse_special: bool
    show_special: bool


class TemplateOptions(TypedDict, total=False):
    generation_prompt: bool
    trust_messages: bool
    chat_template: str


class SamplerOptions(TypedDict, total=False):
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float]
    logprobs: int
    seed: int
    sequence: int
    json_schema: Mapping[str, Any] | HasSchema | str
    regex: str
    grammar: str


class GenerateOptions(SamplerOptions, TextOptions, TemplateOptions, total=False):
    max_tokens: int
    stop: str | Sequence[str]
    stop_tokens: Sequence[int]
    ignore_eos: bool
    raw: bool
    sequences: int
    prompt_logprobs: int
    embed: Literal["none", "mean", "last"]
    adapter: "Adapter | None"


class ChatOptions(GenerateOptions, total=False):
    tools: Sequence[Mapping[str, Any]]
    tool_choice: Literal["auto", "required", "none"] | Mapping[str, Any]
    parallel_tool_calls: bool
    chat_template_kwargs: Mapping[str, Any]


LOADING = "runtime", "model", "cache"
REQUESTS = "request", "sampler", "text", "chat", "adapter"

# For error messages: what transformers and llama-cpp-python call the same thing.
_ELSEWHERE = {
    "max_new_tokens": "max_tokens",
    "do_sample": "temperature",
    "num_return_sequences": "sequences",
    "n": "sequences",
    "eos_token_id": "stop_tokens",
    "response_format": "json_schema",
    "n_ctx": "context",
    "n_batch": "chunk",
    "n_gpu_layers": "backend",
    "device": "backend",
    "device_map": "backend",
}


def describe_options() -> list[dict[str, Any]]:
    """Every option, with its key, scope, type, default and help."""
    buffer = _abi.Buffer()
    _abi.options_describe(buffer)
    rows: list[dict[str, Any]] = buffer.json()
    return rows


@functools.cache
def _types(scopes: tuple[str, ...]) -> dict[str, str]:
    rows = [*describe_options(), {"key": "adapter", "scope": "adapter", "type": "adapter"}]
    return {row["key"]: row["type"] for row in rows if row["scope"] in scopes}


def _texts(kind: str, value: Any) -> Sequence[_abi.StrPath]:
    if isinstance(value, str | os.PathLike):
        return [value]
    if kind == "texts":
        return list(value)
    if kind == "biases":
        return [",".join(f"{token}:{bias}" for token, bias in dict(value).items())]
    if kind == "text":
        is_class = hasattr(value, "model_json_schema")
        return [json.dumps(value.model_json_schema() if is_class else dict(value))]
    return [str(value).lower()]


def make(values: Mapping[str, Any], scopes: tuple[str, ...]) -> _abi.Options:
    """None stands for the default. A key of another scope, which C passes over, is refused."""
    options, types = _abi.Options(), _types(scopes)
    _abi.options_create(options)
    for key, value in values.items():
        if key not in types:
            near = difflib.get_close_matches(_ELSEWHERE.get(key, key), types, 1)
            hint = f"did you mean {near[0]!r}?" if near else f"this call takes {', '.join(types)}"
            raise TypeError(f"unexpected option {key!r}; {hint}")
        if value is None:
            continue
        if key == "adapter":
            if not isinstance(getattr(value, "_handle", None), _abi.Adapter):
                raise TypeError(f"option adapter takes a result of load_adapter, not {value!r}")
            _abi.options_set_adapter(options, value._handle)
        elif types[key] == "ints":
            _abi.options_set_ints(options, key.encode(), *_abi.packed(value))
        else:
            for text in _texts(types[key], value):
                _abi.options_set(options, key.encode(), _abi.terminated(text))
    return options


def make_if_any(values: Mapping[str, Any], scopes: tuple[str, ...]) -> _abi.Options | None:
    return make(values, scopes) if values else None
