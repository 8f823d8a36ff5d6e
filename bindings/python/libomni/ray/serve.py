"""A Ray Serve deployment. Each replica loads the model once, and its requests share steps."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, Unpack

from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from libomni import Chunk, Completion, Model, OmniError, Stream, UnsupportedError
from libomni._abi import Floats, StrPath
from libomni.model import Prompt
from libomni.options import ChatOptions, GenerateOptions, ModelOptions, SamplerOptions
from libomni.tokenizer import Messages

# A web client may not replace the template, spell control tokens or ask for more than one answer.
_WEB_OPTIONS = SamplerOptions.__optional_keys__ - {"logprobs"} | {
    *("max_tokens", "stop", "stop_tokens", "ignore_eos"),
    *("tools", "tool_choice", "parallel_tool_calls"),
}
_MOST_BODY_BYTES = 8 << 20


def _plain(answer: Chunk | Completion) -> dict[str, Any]:
    return {
        "text": answer.text,
        "reasoning": answer.reasoning,
        "tool_calls": [vars(call) for call in answer.tool_calls],
        "finish_reason": answer.finish_reason,
    }


async def _lines(stream: Stream) -> AsyncIterator[str]:
    with stream:
        try:
            async for chunk in stream:
                yield json.dumps(_plain(chunk)) + "\n"
        except OmniError as error:
            yield json.dumps({"error": str(error)}) + "\n"


class Replica:
    """Its methods are those of a deployment's handle."""

    def __init__(self, model: StrPath, options: ModelOptions) -> None:
        self.model = Model(model, progress=False, **options)

    async def _submit(self, method: str, prompt: object, options: Mapping[str, Any]) -> Stream:
        # A long text or a schema takes a while to prepare.
        submit: Callable[..., Stream] = getattr(self.model, method)
        return await asyncio.to_thread(submit, prompt, stream=True, **options)

    async def generate(self, prompt: Prompt, **options: Unpack[GenerateOptions]) -> Completion:
        return await (await self._submit("generate", prompt, options))

    async def chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> Completion:
        return await (await self._submit("chat", messages, options))

    async def generate_stream(
        self, prompt: Prompt, **options: Unpack[GenerateOptions]
    ) -> AsyncIterator[Chunk]:
        with await self._submit("generate", prompt, options) as stream:
            async for chunk in stream:
                yield chunk

    async def chat_stream(
        self, messages: Messages, **options: Unpack[ChatOptions]
    ) -> AsyncIterator[Chunk]:
        with await self._submit("chat", messages, options) as stream:
            async for chunk in stream:
                yield chunk

    async def score(self, prompt: Prompt) -> Floats:
        return await asyncio.to_thread(self.model.score, prompt, progress=False)

    async def embed(self, prompt: Prompt, **options: Any) -> Floats:
        return await asyncio.to_thread(self.model.embed, prompt, progress=False, **options)

    async def _submit_json(self, body: Any) -> Stream:
        if not isinstance(body, dict) or ("prompt" in body) == ("messages" in body):
            raise ValueError('expected a JSON object with either "prompt" or "messages"')
        for key in body.keys() - _WEB_OPTIONS - {"prompt", "messages", "stream"}:
            raise ValueError(f"unknown parameter {key!r}")
        options = {key: body[key] for key in body.keys() & _WEB_OPTIONS}
        if "messages" in body:
            return await self._submit("chat", body["messages"], options)
        return await self._submit("generate", body["prompt"], options | {"parse_special": False})

    async def __call__(self, request: Request) -> Response:
        # Unlike a form's types, this one cannot be sent from another site's page unasked.
        if request.headers.get("content-type", "").partition(";")[0] != "application/json":
            return JSONResponse({"error": "expected a POST of application/json"}, 415)
        data = bytearray()
        async for part in request.stream():
            data += part
            if len(data) > _MOST_BODY_BYTES:
                return JSONResponse({"error": f"the body is past {_MOST_BODY_BYTES} bytes"}, 413)
        try:
            stream = await self._submit_json(body := json.loads(data))
        except (ValueError, TypeError, OverflowError, RecursionError, UnsupportedError) as error:
            return JSONResponse({"error": str(error)}, 400)
        if body.get("stream"):
            return StreamingResponse(_lines(stream), media_type="application/x-ndjson")
        answer = await stream
        counts = {"prompt_tokens": answer.prompt_tokens, "generated_tokens": len(answer.tokens)}
        return JSONResponse(_plain(answer) | counts)


def application(
    model: StrPath,
    *,
    cpus: int = 1,
    model_options: ModelOptions | None = None,
    **deployment: Any,
) -> serve.Application:
    """For serve.run. Other keywords, such as `num_replicas`, go to serve.deployment."""
    deployment.setdefault("name", "libomni")
    deployment.setdefault("max_ongoing_requests", 64)
    deployment["ray_actor_options"] = {"num_cpus": cpus, **deployment.get("ray_actor_options", {})}
    options: ModelOptions = {"threads": cpus, **(model_options or {})}
    return serve.deployment(Replica, **deployment).bind(model, options)
