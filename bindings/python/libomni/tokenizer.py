"""Text and messages to token ids, and back."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, Unpack, overload

from numpy.typing import ArrayLike

from libomni import _abi, hub
from libomni.options import TemplateOptions, TextOptions, make_if_any

# In OpenAI's form. A string is one message from the user.
Messages = Sequence[Mapping[str, Any]] | str


def conversation(messages: Messages, members: Mapping[str, Any]) -> tuple[bytes, int]:
    """The JSON of a chat request."""
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    request = {key: value for key, value in members.items() if value is not None}
    return _abi.utf8(json.dumps({**request, "messages": messages}, ensure_ascii=False))


class Tokenizer:
    """A model's tokenizer and chat template, without its weights. Shared freely by threads."""

    _handle: _abi.Tokenizer | int
    _owner: _abi.Model

    def __init__(self, name: _abi.StrPath, *, revision: str | None = None) -> None:
        self._handle = _abi.Tokenizer()
        _abi.tokenizer_load(_abi.terminated(hub.resolve(name, revision, [])), self._handle)

    @classmethod
    def _of(cls, model: _abi.Model) -> Self | None:
        self = cls.__new__(cls)
        self._handle, self._owner = _abi.model_tokenizer(model), model
        return self if self._handle else None

    def encode(self, text: str, **options: Unpack[TextOptions]) -> list[int]:
        tokens = _abi.Buffer()
        _abi.tokenizer_encode(self._handle, *_abi.utf8(text), make_if_any(options, ("text",)), tokens)
        return tokens.ids()

    def decode(self, tokens: ArrayLike, **options: Unpack[TextOptions]) -> str:
        """Control tokens are left out, unless `show_special` is set."""
        text = _abi.Buffer()
        _abi.tokenizer_decode(
            self._handle, *_abi.packed(tokens), make_if_any(options, ("text",)), text
        )
        return text.data().decode()

    def token_bytes(self, token: int) -> bytes:
        """What one token adds in the middle of a text, which need not be whole characters."""
        data = _abi.Buffer()
        _abi.tokenizer_bytes(self._handle, _abi.integers(token).item(), data)
        return data.data()

    @overload
    def apply_chat_template(
        self,
        messages: Messages,
        *,
        tokenize: Literal[True] = True,
        tools: Sequence[Mapping[str, Any]] | None = None,
        **variables: Any,
    ) -> list[int]: ...

    @overload
    def apply_chat_template(
        self,
        messages: Messages,
        *,
        tokenize: Literal[False],
        tools: Sequence[Mapping[str, Any]] | None = None,
        **variables: Any,
    ) -> str: ...

    def apply_chat_template(
        self, messages: Messages, *, tokenize: bool = True, **variables: Any
    ) -> list[int] | str:
        """The prompt that opens the assistant's turn, unless `add_generation_prompt` is False.

        Keywords other than the options `chat_template` and `trust_messages` reach the template.
        """
        given = {
            key: variables.pop(key) for key in variables.keys() & TemplateOptions.__optional_keys__
        }
        result = _abi.Buffer()
        _abi.tokenizer_chat(
            self._handle,
            *conversation(messages, variables),
            make_if_any(given, ("chat",)),
            *((result, None) if tokenize else (None, result)),
        )
        return result.ids() if tokenize else result.data().decode()

    @functools.cached_property
    def _description(self) -> Any:
        buffer = _abi.Buffer()
        _abi.tokenizer_describe(self._handle, buffer)
        return buffer.json()

    @property
    def vocab_size(self) -> int:
        """One more than the highest id."""
        return int(self._description["vocab_size"])

    @property
    def chat_template(self) -> str | None:
        source: str | None = self._description["chat_template"]
        return source

    @property
    def named_tokens(self) -> dict[str, int]:
        """The ids of "bos_token", "eos_token", "pad_token" and the like."""
        return {name: token["id"] for name, token in self._description["named_tokens"].items()}

    @property
    def bos_token_id(self) -> int | None:
        return self.named_tokens.get("bos_token")

    @property
    def eos_token_id(self) -> int | None:
        return self.named_tokens.get("eos_token")

    @property
    def pad_token_id(self) -> int | None:
        return self.named_tokens.get("pad_token")
