"""Sequences that the caller drives token by token, with their adapters and samplers."""

import operator
import threading
from collections.abc import Callable
from ctypes import c_int32, c_size_t, c_void_p
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from libomni import _abi
from libomni._abi import Floats
from libomni.options import SamplerOptions, make
from libomni.progress import Progress, run

# No more tokens than this take a moment, and are not worth a thread to interrupt them from.
_FEW_TOKENS = 32


class Adapter:
    """A LoRA from Model.load_adapter, to pass as `adapter`."""

    def __init__(self) -> None:
        self._handle = _abi.Adapter()


class Sampler:
    """Chooses tokens from logits. `Model.sampler` makes one with the model's own defaults."""

    def __init__(self, **options: Unpack[SamplerOptions]) -> None:
        self._start(None, make(options, ("sampler",)))

    def _start(self, model: _abi.Model | None, options: _abi.Options | None) -> None:
        """Without options it stays empty, for the library to restore one into."""
        self._handle, self._lock = _abi.Sampler(), threading.Lock()
        if options:
            _abi.sampler_create(model, options, self._handle)

    def sample(self, logits: ArrayLike, tokens: ArrayLike, prompt_tokens: int) -> int:
        """The token that follows `tokens`, of which the first `prompt_tokens` are the prompt.

        The same seed and arguments always give the same token.
        """
        row, token = np.ascontiguousarray(logits, np.float32), c_int32()
        if row.ndim != 1:
            raise TypeError(f"expected one row of logits, not the shape {row.shape}")
        history = *_abi.packed(tokens), _size(prompt_tokens)
        with self._lock:
            _abi.sampler_sample(self._handle, row.ctypes.data, row.size, *history, token)
        return token.value


def _size(value: int, bits: int = 63) -> int:
    if not 0 <= operator.index(value) < 1 << bits:
        raise ValueError(f"{value} is out of range")
    return value


class Cache:
    """The KV cache of a model's sessions and forward calls, which take turns at it."""

    def __init__(self, model: _abi.Model, options: _abi.Options, vocab_size: int) -> None:
        self.handle, self.lock, self.vocab_size = _abi.Cache(), threading.RLock(), vocab_size
        _abi.cache_create(model, options, self.handle)

    def compute(
        self, call: Callable[[], None], count: int, options: _abi.Options, progress: Progress
    ) -> None:
        with self.lock:
            if count <= _FEW_TOKENS and not progress:
                call()
            else:
                run(call, options, progress, "computing", "token")


class Session:
    """One sequence and its keys and values. Its pages return when it is dropped."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._handle = cache, _abi.Session()

    def append(self, tokens: ArrayLike, *, progress: Progress = None) -> None:
        """Runs the model over more tokens. If that fails or is cut short, none are added."""
        (data, count), options = _abi.packed(tokens), make({}, ())
        self._cache.compute(
            lambda: _abi.session_append(self._handle, data, count, options), count, options, progress
        )

    @property
    def logits(self) -> Floats:
        """Those after the last token."""
        address = c_void_p()
        with self._cache.lock:
            _abi.session_logits(self._handle, address)
            return _abi.floats_at(address.value or 0, self._cache.vocab_size)

    @property
    def tokens(self) -> list[int]:
        count = c_size_t()
        with self._cache.lock:
            return _abi.ids_at(_abi.session_tokens(self._handle, count), count.value)

    def keys_values(self, layer: int) -> tuple[Floats, Floats]:
        """One layer's keys, after RoPE, and values, each [KV heads, tokens, head size]."""
        results = _abi.Tensors()
        with self._cache.lock:
            _abi.session_read_kv(self._handle, _size(layer, 32), results)
        keys, values = results.array("keys"), results.array("values")
        assert keys is not None and values is not None
        return keys, values

    def rewind(self, length: int) -> None:
        """Keeps the first `length` tokens."""
        with self._cache.lock:
            _abi.session_rewind(self._handle, _size(length))

    def fork(self) -> "Session":
        """A copy that shares this session's pages until either writes to them."""
        copy = Session(self._cache)
        with self._cache.lock:
            _abi.session_fork(self._handle, copy._handle)
        return copy

    def _save(
        self, call: Callable[..., None], sampler: Sampler | None, note: str, to: object
    ) -> None:
        with self._cache.lock, sampler._lock if sampler else threading.Lock():
            call(self._handle, sampler and sampler._handle, _abi.terminated(note), to)

    def save(self, path: _abi.StrPath, *, sampler: Sampler | None = None, note: str = "") -> None:
        """Writes a file for Model.restore, which is replaced whole or not at all."""
        self._save(_abi.session_save_file, sampler, note, _abi.terminated(path))

    def to_bytes(self, *, sampler: Sampler | None = None, note: str = "") -> bytes:
        state = _abi.Buffer()
        self._save(_abi.session_save, sampler, note, state)
        return state.data()


class Restored(NamedTuple):
    session: Session
    sampler: Sampler | None
    note: str


def create(cache: Cache, adapter: Adapter | None) -> Session:
    session = Session(cache)
    with cache.lock:
        _abi.session_create(cache.handle, make({"adapter": adapter}, ("adapter",)), session._handle)
    return session


def restore(cache: Cache, state: _abi.StrPath | bytes, adapter: Adapter | None) -> Restored:
    session, sampler, note = Session(cache), Sampler.__new__(Sampler), _abi.Buffer()
    sampler._start(None, None)
    rest = make({"adapter": adapter}, ("adapter",)), session._handle, sampler._handle, note
    with cache.lock:
        if isinstance(state, bytes):
            _abi.session_restore(cache.handle, state, len(state), *rest)
        else:
            _abi.session_restore_file(cache.handle, _abi.terminated(state), *rest)
    return Restored(session, sampler if sampler._handle else None, note.data().decode())
