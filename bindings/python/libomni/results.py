"""What generation gives."""

import json
import secrets
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from libomni._abi import Floats

FinishReason = Literal["stop", "length", "context", "cancelled"]


class Logprob(NamedTuple):
    """A token's log probability, and those of the likeliest tokens in its place, best first."""

    token: int
    logprob: float
    top: dict[int, float]


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]
    # Mistral's templates insist on nine letters or digits.
    id: str = field(default_factory=lambda: secrets.token_hex(5)[:9], compare=False)


class Chunk(NamedTuple):
    """One token of an answer, or its end. It prints as its text, which may be empty."""

    text: str
    token: int | None
    reasoning: str
    tool_calls: tuple[ToolCall, ...]
    logprob: Logprob | None
    finish_reason: FinishReason | None
    sequence: int  # which of the stream's answers it belongs to

    def __str__(self) -> str:
        return self.text


@dataclass
class Completion:
    """A whole answer. It prints as its text."""

    text: str = ""
    tokens: list[int] = field(default_factory=list)
    reasoning: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    finish_reason: FinishReason = "stop"
    prompt_tokens: int = 0
    reused_tokens: int = field(default=0, compare=False)
    logprobs: list[Logprob] = field(default_factory=list)
    prompt_logprobs: list[Logprob] = field(default_factory=list)
    embedding: Floats | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return self.text

    def json(self) -> Any:
        """The text, parsed, as for an answer under `json_schema`."""
        return json.loads(self.text)

    @property
    def message(self) -> dict[str, Any]:
        """The answer in OpenAI's form, to append to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        for call in self.tool_calls:
            function = {
                "name": call.name,
                "arguments": json.dumps(call.arguments, ensure_ascii=False),
            }
            entry = {"id": call.id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(entry)
        return message
