"""A loaded model, and everything that can be asked of it."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from libomni import _abi, hub, runtime, session
from libomni._abi import Floats, StrPath
from libomni._generator import Generator, Inbox
from libomni.errors import UnsupportedError
from libomni.forward import ForwardOptions, Output, forward
from libomni.options import (
    LOADING,
    REQUESTS,
    ChatOptions,
    GenerateOptions,
    ModelOptions,
    SamplerOptions,
    make,
)
from libomni.progress import Progress, run
from libomni.results import Completion
from libomni.session import Adapter, Restored, Sampler, Session
from libomni.stream import Stream
from libomni.tokenizer import Messages, Tokenizer, conversation

Prompt = str | Sequence[int] | NDArray[np.integer[Any]]
Pooling = Literal["mean", "last"]

_CHAT_MEMBERS = "tools", "tool_choice", "parallel_tool_calls"


def _request(prompt: Prompt) -> tuple[Callable[..., None], bytes, int]:
    if isinstance(prompt, str):
        return _abi.generator_submit_text, *_abi.utf8(prompt)
    if isinstance(prompt, list | tuple) and prompt and isinstance(prompt[0], Sequence):
        raise TypeError("a prompt is a text or token ids; for several, use the method's _batch form")
    return _abi.generator_submit, *_abi.packed(prompt)


def _not_one_text(prompts: Iterable[object]) -> None:
    if isinstance(prompts, str):
        raise TypeError("expected several prompts, not one string")


class _Loaded:
    """What closing a model lets go of. Each KV cache is made on first use."""

    def __init__(self, options: _abi.Options, pool: _abi.Runtime, draft: _abi.Model | None) -> None:
        self.handle, self.options, self.runtime, self.draft = _abi.Model(), options, pool, draft
        self.lock = threading.Lock()
        self.tokenizer: Tokenizer | None = None
        self.generator: Generator | None = None
        self.cache: session.Cache | None = None


class Model:
    """A model's weights on a device, from a folder, a file, "owner/name" or "owner/name:QUANT".

    Any number of threads may use it at once, and their requests share steps. `draft` is a smaller
    model with the same tokenizer, which changes speed and never output.
    """

    def __init__(
        self,
        name: StrPath,
        *,
        revision: str | None = None,
        draft: "Model | None" = None,
        progress: Progress = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        if "tokenizer" in options and options["tokenizer"]:
            options["tokenizer"] = hub.resolve(options["tokenizer"], None, [])
        loaded = _Loaded(
            make(options, LOADING), runtime.shared(options), draft._open.handle if draft else None
        )
        self.path = hub.resolve(name, revision, hub.WEIGHTS)
        arguments = loaded.runtime, _abi.terminated(self.path), loaded.options, loaded.handle
        run(lambda: _abi.model_load(*arguments), loaded.options, progress, "loading", "B")
        loaded.tokenizer = Tokenizer._of(loaded.handle)
        description = _abi.Buffer()
        _abi.model_describe(loaded.handle, description)
        self.info: dict[str, Any] = description.json()
        self._loaded: _Loaded | None = loaded

    @classmethod
    def from_pretrained(cls, name: StrPath, **options: Any) -> Self:
        """The constructor, under the name that other libraries give it."""
        return cls(name, **options)

    def close(self) -> None:
        """Frees the weights, as soon as no stream, session, adapter or tokenizer needs them."""
        self._loaded = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Model {str(self.path)!r}, {self.info['weights']} on {self.info['backend']}>"

    @property
    def _open(self) -> _Loaded:
        if loaded := self._loaded:
            return loaded
        raise ValueError("the model is closed")

    @property
    def _generator(self) -> Generator:
        loaded = self._open
        with loaded.lock:
            loaded.generator = loaded.generator or Generator(
                loaded.handle, loaded.options, loaded.draft
            )
        return loaded.generator

    @property
    def _cache(self) -> session.Cache:
        loaded, width = self._open, self.info["vocab_size"]
        with loaded.lock:
            loaded.cache = loaded.cache or session.Cache(loaded.handle, loaded.options, width)
        return loaded.cache

    @property
    def tokenizer(self) -> Tokenizer:
        if tokenizer := self._open.tokenizer:
            return tokenizer
        raise UnsupportedError(f"{self.path} has no tokenizer, so it takes token ids only")

    def load_adapter(
        self, name: StrPath, *, revision: str | None = None, progress: Progress = None
    ) -> Adapter:
        """Loads a LoRA, which applies only to the calls that name it as `adapter`."""
        adapter, options = Adapter(), make({}, ())
        path = _abi.terminated(hub.resolve(name, revision, hub.ADAPTER_WEIGHTS))
        arguments = self._open.handle, path, options, adapter._handle
        run(lambda: _abi.adapter_load(*arguments), options, progress, "loading", "B")
        return adapter

    # ---- Requests ----

    def _continue(self, prompts: Iterable[Prompt], options: Mapping[str, Any]) -> Stream:
        _not_one_text(prompts)
        settings = make({"raw": True, **options}, REQUESTS)
        return Stream(self._generator, Inbox(options, False), map(_request, prompts), settings)

    def _answer(self, conversations: Iterable[Messages], options: Mapping[str, Any]) -> Stream:
        _not_one_text(conversations)
        options = dict(options)
        members = dict(options.pop("chat_template_kwargs", None) or {})
        members |= {key: options.pop(key) for key in _CHAT_MEMBERS if key in options}
        settings = make(options, REQUESTS)
        requests = (
            (_abi.generator_submit_chat, *conversation(each, members)) for each in conversations
        )
        return Stream(self._generator, Inbox(options, True), requests, settings)

    @overload
    def generate(
        self,
        prompt: Prompt,
        *,
        stream: Literal[False] = False,
        progress: Progress = None,
        **options: Unpack[GenerateOptions],
    ) -> Completion: ...

    @overload
    def generate(
        self, prompt: Prompt, *, stream: Literal[True], **options: Unpack[GenerateOptions]
    ) -> Stream: ...

    def generate(
        self,
        prompt: Prompt,
        *,
        stream: bool = False,
        progress: Progress = None,
        **options: Unpack[GenerateOptions],
    ) -> Completion | Stream:
        """Continues a text or token ids as they are, without the chat template."""
        answer = self._continue([prompt], options)
        return answer if stream else answer.result(progress)

    @overload
    def chat(
        self,
        messages: Messages,
        *,
        stream: Literal[False] = False,
        progress: Progress = None,
        **options: Unpack[ChatOptions],
    ) -> Completion: ...

    @overload
    def chat(
        self, messages: Messages, *, stream: Literal[True], **options: Unpack[ChatOptions]
    ) -> Stream: ...

    def chat(
        self,
        messages: Messages,
        *,
        stream: bool = False,
        progress: Progress = None,
        **options: Unpack[ChatOptions],
    ) -> Completion | Stream:
        """Answers a conversation. What an earlier call computed of it is not computed again."""
        answer = self._answer([messages], options)
        return answer if stream else answer.result(progress)

    def generate_batch(
        self,
        prompts: Iterable[Prompt],
        *,
        progress: Progress = None,
        **options: Unpack[GenerateOptions],
    ) -> list[Completion]:
        """Each prompt's answers in turn, computed together and equal to what it gets alone."""
        return self._continue(prompts, options).results(progress)

    def chat_batch(
        self,
        conversations: Iterable[Messages],
        *,
        progress: Progress = None,
        **options: Unpack[ChatOptions],
    ) -> list[Completion]:
        return self._answer(conversations, options).results(progress)

    def score(
        self, prompt: Prompt, *, adapter: Adapter | None = None, progress: Progress = None
    ) -> Floats:
        """The log probability of each token after the first, given those before it."""
        return self.score_batch([prompt], adapter=adapter, progress=progress)[0]

    def score_batch(
        self, prompts: Iterable[Prompt], *, adapter: Adapter | None = None, progress: Progress = None
    ) -> list[Floats]:
        answers = self.generate_batch(
            prompts, progress=progress, adapter=adapter, max_tokens=0, prompt_logprobs=0
        )
        return [np.array([x.logprob for x in each.prompt_logprobs], np.float32) for each in answers]

    def embed(
        self,
        prompt: Prompt,
        *,
        pooling: Pooling = "mean",
        normalize: bool = False,
        adapter: Adapter | None = None,
        progress: Progress = None,
    ) -> Floats:
        """The final hidden states' mean or last row."""
        row: Floats = self.embed_batch(
            [prompt], pooling=pooling, normalize=normalize, adapter=adapter, progress=progress
        )[0]
        return row

    def embed_batch(
        self,
        prompts: Iterable[Prompt],
        *,
        pooling: Pooling = "mean",
        normalize: bool = False,
        adapter: Adapter | None = None,
        progress: Progress = None,
    ) -> Floats:
        answers = self.generate_batch(prompts, progress=progress, adapter=adapter, embed=pooling)
        rows = np.array([each.embedding for each in answers], np.float32)
        rows = rows.reshape(len(answers), self.info["hidden_size"])
        if normalize:
            rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)
        return rows

    def statistics(self) -> dict[str, int]:
        """The load and totals of all requests so far."""
        buffer = _abi.Buffer()
        _abi.generator_describe(self._generator.handle, buffer)
        totals: dict[str, int] = buffer.json()
        return totals

    def save_prefix(
        self, tokens: ArrayLike, path: StrPath, *, note: str = "", adapter: Adapter | None = None
    ) -> None:
        """Saves as a session as much of `tokens` as earlier requests have computed."""
        options = make({"adapter": adapter}, REQUESTS)
        texts = _abi.terminated(note), _abi.terminated(path)
        self._generator.between_pulls(_abi.generator_save, *_abi.packed(tokens), options, *texts)

    def restore_prefix(self, path: StrPath, *, adapter: Adapter | None = None) -> str:
        """Lets later requests start from a saved session, and gives its note."""
        options, note = make({"adapter": adapter}, REQUESTS), _abi.Buffer()
        self._generator.between_pulls(_abi.generator_restore, _abi.terminated(path), options, note)
        return note.data().decode()

    # ---- Logits and sessions ----

    def forward(
        self, input_ids: ArrayLike | None = None, **options: Unpack[ForwardOptions]
    ) -> Output:
        """Runs [tokens] or [batch, tokens] as transformers would, with NumPy results."""
        return forward(self._cache, self.info["hidden_size"], input_ids, options)

    __call__ = forward

    def session(self, *, adapter: Adapter | None = None) -> Session:
        """An empty sequence. All of a model's sessions share the option `cache_tokens`."""
        return session.create(self._cache, adapter)

    def restore(self, state: StrPath | bytes, *, adapter: Adapter | None = None) -> Restored:
        """Brings back what Session.save or Session.to_bytes kept, without running the model."""
        return session.restore(self._cache, state, adapter)

    def sampler(self, **options: Unpack[SamplerOptions]) -> Sampler:
        sampler = Sampler.__new__(Sampler)
        sampler._start(self._open.handle, make(options, ("sampler",)))
        return sampler
