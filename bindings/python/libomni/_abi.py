"""omni.h through ctypes: its handles and signatures, and the conversions to what it takes."""

import array
import ctypes
import json
import os
from collections.abc import Callable
from ctypes import (
    POINTER,
    c_char_p,
    c_float,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from libomni.errors import BY_STATUS, OmniError

StrPath = str | os.PathLike[str]
Floats = NDArray[np.float32]

_PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "libomni.so")
# Calls through SLOW release the GIL. Taking it back can cost 5 ms beside a busy thread, so those
# that only read or set a field go through QUICK, which keeps it.
SLOW, QUICK = ctypes.CDLL(_PATH), ctypes.PyDLL(_PATH)

EVENT_PROMPT, EVENT_TOKEN, EVENT_END = 1, 2, 3
STOP_TOKEN, STOP_STRING, STOP_LENGTH, STOP_CONTEXT, STOP_CANCELLED, STOP_ERROR = 1, 2, 3, 4, 5, 6
FIELD_KIND, FIELD_REQUEST, FIELD_TOKEN, FIELD_STOP = 1, 2, 3, 4
FIELD_PROMPT_TOKENS, FIELD_PROMPT_DONE, FIELD_PROMPT_REUSED, FIELD_SEQUENCE = 5, 6, 7, 9

ProgressFunction = ctypes.CFUNCTYPE(c_int32, c_void_p, c_uint64, c_uint64)
LogFunction = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)


def _plain(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    function = library["omni_" + name]
    function.restype, function.argtypes = result, arguments
    return function


def _fallible(library: ctypes.CDLL, name: str, *arguments: Any) -> Callable[..., None]:
    function = _plain(library, name, c_int32, *arguments, OUT)

    def call(*values: object) -> None:
        error = Error()
        if function(*values, error):
            raise error.exception()

    return call


class Handle(c_void_p):
    """Owns what the library stores in it, so no exception can come between making and owning.

    A call holds a reference to its arguments, so no other thread can release them meanwhile.
    """

    _release: ClassVar[Any]

    def __init_subclass__(cls, library: ctypes.CDLL = SLOW) -> None:
        cls._release = _plain(library, cls.__name__.lower() + "_release", None, c_void_p)

    def __del__(self) -> None:
        if self:
            self._release(self)


class Error(Handle, library=QUICK):
    def exception(self) -> OmniError:
        kind = BY_STATUS.get(error_status(self), OmniError)
        return kind(error_message(self).decode(errors="replace"))


class Buffer(Handle, library=QUICK):
    def data(self) -> bytes:
        return ctypes.string_at(buffer_data(self), buffer_length(self))

    def json(self) -> Any:
        return json.loads(self.data())

    def ids(self) -> list[int]:
        return ids_at(buffer_data(self), buffer_length(self))


class Tensors(Handle):
    def array(self, name: str) -> Floats | None:
        shape, rank = POINTER(c_int64)(), c_size_t()
        address = tensors_get(self, name.encode(), shape, rank)
        return np.asarray(_View(self, address, tuple(shape[: rank.value]))) if address else None


class _View:
    """Lends memory to NumPy without a copy. Its owner has no other reader, so it may be written."""

    def __init__(self, owner: Handle, address: int, shape: tuple[int, ...]) -> None:
        self.owner = owner
        self.__array_interface__ = {"data": (address, False), "shape": shape, "typestr": "=f4"}


class Options(Handle): ...


class Runtime(Handle): ...


class Tokenizer(Handle): ...


class Model(Handle): ...


class Adapter(Handle): ...


class Cache(Handle): ...


class Session(Handle): ...


class Sampler(Handle): ...


class Generator(Handle): ...


# A handle or an array; a text that ends in NUL; a length; where a handle or an array is returned.
P, TEXT, SIZE, OUT = c_void_p, c_char_p, c_size_t, POINTER(c_void_p)
_SCORES = POINTER(POINTER(c_int32)), POINTER(POINTER(c_float))

version = _plain(QUICK, "version", TEXT)
error_status = _plain(QUICK, "error_status", c_int32, P)
error_message = _plain(QUICK, "error_message", TEXT, P)
buffer_data = _plain(QUICK, "buffer_data", P, P)
buffer_length = _plain(QUICK, "buffer_length", SIZE, P)
tensors_get = _plain(QUICK, "tensors_get", P, P, TEXT, POINTER(POINTER(c_int64)), POINTER(SIZE))

options_create = _fallible(QUICK, "options_create", OUT)
options_set = _fallible(QUICK, "options_set", P, TEXT, TEXT)
options_set_ints = _fallible(QUICK, "options_set_ints", P, TEXT, P, SIZE)
options_set_progress = _plain(QUICK, "options_set_progress", None, P, ProgressFunction, P)
options_set_log = _plain(QUICK, "options_set_log", None, P, LogFunction, P)
options_set_adapter = _plain(QUICK, "options_set_adapter", None, P, P)
options_describe = _fallible(QUICK, "options_describe", OUT)

runtime_create = _fallible(SLOW, "runtime_create", P, OUT)
runtime_describe = _fallible(SLOW, "runtime_describe", P, OUT)

tokenizer_load = _fallible(SLOW, "tokenizer_load", TEXT, OUT)
tokenizer_describe = _fallible(QUICK, "tokenizer_describe", P, OUT)
tokenizer_encode = _fallible(SLOW, "tokenizer_encode", P, P, SIZE, P, OUT)
tokenizer_decode = _fallible(SLOW, "tokenizer_decode", P, P, SIZE, P, OUT)
tokenizer_bytes = _fallible(QUICK, "tokenizer_bytes", P, c_int32, OUT)
tokenizer_chat = _fallible(SLOW, "tokenizer_chat", P, P, SIZE, P, OUT, OUT)

model_load = _fallible(SLOW, "model_load", P, TEXT, P, OUT)
model_inspect = _fallible(SLOW, "model_inspect", TEXT, P, OUT)
model_export = _fallible(SLOW, "model_export", TEXT, TEXT, TEXT, P)
model_describe = _fallible(QUICK, "model_describe", P, OUT)
model_tokenizer = _plain(QUICK, "model_tokenizer", P, P)
adapter_load = _fallible(SLOW, "adapter_load", P, TEXT, P, OUT)

cache_create = _fallible(SLOW, "cache_create", P, P, OUT)
cache_evaluate = _fallible(SLOW, "cache_evaluate", P, P, SIZE, P, P, SIZE, P, OUT)
session_create = _fallible(SLOW, "session_create", P, P, OUT)
session_append = _fallible(SLOW, "session_append", P, P, SIZE, P)
session_logits = _fallible(SLOW, "session_logits", P, OUT)
session_read_kv = _fallible(SLOW, "session_read_kv", P, c_uint32, OUT)
session_tokens = _plain(QUICK, "session_tokens", P, P, POINTER(SIZE))
session_rewind = _fallible(SLOW, "session_rewind", P, SIZE)
session_fork = _fallible(SLOW, "session_fork", P, OUT)
session_save = _fallible(SLOW, "session_save", P, P, TEXT, OUT)
session_save_file = _fallible(SLOW, "session_save_file", P, P, TEXT, TEXT)
session_restore = _fallible(SLOW, "session_restore", P, P, SIZE, P, OUT, OUT, OUT)
session_restore_file = _fallible(SLOW, "session_restore_file", P, TEXT, P, OUT, OUT, OUT)
sampler_create = _fallible(SLOW, "sampler_create", P, P, OUT)
sampler_sample = _fallible(SLOW, "sampler_sample", P, P, SIZE, P, SIZE, SIZE, POINTER(c_int32))

generator_create = _fallible(SLOW, "generator_create", P, P, OUT)
generator_set_draft = _fallible(SLOW, "generator_set_draft", P, P)
generator_submit = _fallible(SLOW, "generator_submit", P, P, SIZE, P, POINTER(c_int64))
generator_submit_text = _fallible(SLOW, "generator_submit_text", P, P, SIZE, P, POINTER(c_int64))
generator_submit_chat = _fallible(SLOW, "generator_submit_chat", P, P, SIZE, P, POINTER(c_int64))
generator_cancel = _plain(QUICK, "generator_cancel", None, P, c_int64)
generator_describe = _fallible(QUICK, "generator_describe", P, OUT)
generator_save = _fallible(SLOW, "generator_save", P, P, SIZE, P, TEXT, TEXT)
generator_restore = _fallible(SLOW, "generator_restore", P, TEXT, P, OUT)

generator_next = _plain(SLOW, "generator_next", c_int32, P, P, P)
event_get = _plain(QUICK, "event_get", c_int64, P, c_int32)
event_text = _plain(QUICK, "event_text", POINTER(ctypes.c_char), P, POINTER(SIZE))
event_reasoning = _plain(QUICK, "event_reasoning", POINTER(ctypes.c_char), P, POINTER(SIZE))
event_call = _plain(QUICK, "event_call", TEXT, P, SIZE, POINTER(TEXT))
event_logprobs = _plain(QUICK, "event_logprobs", SIZE, P, *_SCORES)
event_prompt_logprobs = _plain(QUICK, "event_prompt_logprobs", SIZE, P, SIZE, *_SCORES)
event_embedding = _plain(QUICK, "event_embedding", P, P, POINTER(SIZE))


def unchecked(function: Any, result: Any) -> Any:
    """A quicker twin, whose arguments must be ctypes objects, None, or ints for int32_t."""
    twin = ctypes.cast(function, type(function))
    twin.restype = result
    return twin


def ids_at(address: int, count: int) -> list[int]:
    return array.array("i", ctypes.string_at(address, 4 * count)).tolist()


def floats_at(address: int, count: int) -> Floats:
    return np.frombuffer(ctypes.string_at(address, 4 * count), np.float32).copy()


def terminated(text: StrPath) -> bytes:
    """A path or a text that C reads up to its first NUL."""
    data = str.encode(os.fspath(text), errors="surrogateescape")
    if b"\0" in data:
        raise ValueError(f"embedded null character in {data[:80]!r}")
    return data


def integers(values: ArrayLike) -> NDArray[np.int32]:
    """Converts without rounding or wrapping."""
    given = np.asarray(values)
    if given.size and given.dtype.kind not in "iub":
        raise TypeError(f"expected integers, not {given.dtype.name}")
    result = given.astype(np.int32, order="C")
    if (result != given).any():
        raise OverflowError("an integer does not fit in 32 bits")
    return result


def packed(ids: ArrayLike) -> tuple[bytes, int]:
    """One sequence of ids as a pointer and a count."""
    if isinstance(ids, list):
        return array.array("i", ids).tobytes(), len(ids)
    values = integers(ids)
    if values.ndim > 1:
        raise TypeError(f"expected one sequence of token ids, not the shape {values.shape}")
    return values.tobytes(), values.size


def utf8(text: str) -> tuple[bytes, int]:
    data = str.encode(text)
    return data, len(data)
