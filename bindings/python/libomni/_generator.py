"""One generator for any number of threads, with none of its own.

Whichever caller lacks an event takes the turn, pulls, and files each event in its request's inbox.
The others sleep until they have news or the turn is free.

A signal's exception can be raised after any call or backward jump, and must not lose or repeat an
event of another thread. So the library writes events and request ids straight into shared cells,
and an event leaves its cell and enters its inbox with no call in between.
"""

import json
from collections.abc import Callable, Mapping
from ctypes import POINTER, byref, c_char_p, c_float, c_int32, c_int64, c_size_t, c_void_p
from queue import SimpleQueue
from threading import get_ident
from typing import Any, NamedTuple

from libomni import _abi
from libomni._abi import EVENT_END, EVENT_PROMPT, EVENT_TOKEN, FIELD_KIND, FIELD_REQUEST, FIELD_TOKEN
from libomni.errors import OmniError
from libomni.results import Chunk, Completion, FinishReason, Logprob, ToolCall

_next = _abi.unchecked(_abi.generator_next, c_int32)
_get = _abi.unchecked(_abi.event_get, c_int64)
_text = _abi.unchecked(_abi.event_text, c_char_p)  # which ends at a NUL, unlike the text
_reasoning = _abi.unchecked(_abi.event_reasoning, None)
_call = _abi.unchecked(_abi.event_call, c_char_p)
_new, _FIRST, _KINDS = tuple.__new__, c_size_t(0), (EVENT_TOKEN, EVENT_PROMPT, EVENT_END)

_REASONS: dict[int, FinishReason] = {
    _abi.STOP_TOKEN: "stop",
    _abi.STOP_STRING: "stop",
    _abi.STOP_LENGTH: "length",
    _abi.STOP_CONTEXT: "context",
    _abi.STOP_CANCELLED: "cancelled",
    _abi.STOP_ERROR: "cancelled",
}


class Inbox:
    """The events of one stream, whose requests all have the same options."""

    def __init__(self, options: Mapping[str, Any], chat: bool) -> None:
        self.chat = chat
        self.sequences = int(options.get("sequences") or 1)
        self.first_sequence = int(options.get("sequence") or 0)
        self.has_logprobs = options.get("logprobs") is not None
        self.is_plain = self.sequences == 1 and not self.has_logprobs
        self.requests: list[c_int64] = []
        self.chunks: list[Chunk] = []
        self.endings: dict[int, Completion] = {}
        self.failure: OmniError | None = None
        self.ended = 0
        self.prompt_progress = 0, 0
        self.has_news = False
        self.wants_tokens = False  # whether a token is news, or only the other events are
        self.bell: SimpleQueue[None] = SimpleQueue()


class Route(NamedTuple):
    inbox: Inbox
    first: int  # the number, in the inbox, of the request's first answer
    request: c_int64


def _logprob(read: Callable[..., int], *arguments: object) -> Logprob | None:
    ids, values = POINTER(c_int32)(), POINTER(c_float)()
    count = read(*arguments, ids, values)
    if not count:
        return None
    return Logprob(ids[0], values[0], dict(zip(ids[1:count], values[1:count], strict=True)))


def _calls(event: c_void_p) -> tuple[ToolCall, ...]:
    calls: tuple[ToolCall, ...] = ()
    arguments = c_char_p()
    while name := _abi.event_call(event, len(calls), arguments):
        calls += (ToolCall(name.decode(), json.loads(arguments.value or b"{}", strict=False)),)
    return calls


def _ending(event: c_void_p) -> Completion:
    ending = Completion(
        finish_reason=_REASONS[_get(event, _abi.FIELD_STOP)],
        prompt_tokens=_get(event, _abi.FIELD_PROMPT_TOKENS),
        reused_tokens=_get(event, _abi.FIELD_PROMPT_REUSED),
    )
    scores, size = ending.prompt_logprobs, c_size_t()
    while score := _logprob(_abi.event_prompt_logprobs, event, len(scores) + 1):
        scores.append(score)
    if address := _abi.event_embedding(event, size):
        ending.embedding = _abi.floats_at(address, size.value)
    return ending


class Generator:
    def __init__(self, model: _abi.Model, options: _abi.Options, draft: _abi.Model | None) -> None:
        self.handle = _abi.Generator()
        _abi.generator_create(model, options, self.handle)
        if draft:
            _abi.generator_set_draft(self.handle, draft)
        self._routes: dict[int, Route] = {}
        self._arriving: dict[int, Route] = {}  # by the thread that is submitting
        self._turn: dict[None, int] = {}  # the thread that pulls; setdefault is a compare-and-swap
        self._sleeping: dict[Inbox, None] = {}
        self._event, self._length = c_void_p(), c_size_t()
        self._error, self._last_error = _abi.Error(), _abi.Error()
        self._event_out, self._length_out = byref(self._event), byref(self._length)
        self._error_out = byref(self._error)

    def submit(self, inbox: Inbox, call: Callable[..., None], *arguments: object) -> None:
        route = Route(inbox, len(inbox.requests) * inbox.sequences, c_int64())
        inbox.requests.append(route.request)
        try:
            self._arriving[get_ident()] = route
            call(self.handle, *arguments, route.request)
            self._routes[route.request.value] = route
        finally:
            self._arriving.pop(get_ident(), None)

    def cancel(self, inbox: Inbox) -> None:
        if inbox.ended < len(inbox.requests) * inbox.sequences:
            for request in inbox.requests:
                _abi.generator_cancel(self.handle, request)

    def forget(self, inbox: Inbox) -> None:
        """Takes no lock, so a finaliser may call it wherever the collector runs."""
        self.cancel(inbox)
        for request in inbox.requests:
            self._routes.pop(request.value, None)

    def wait(self, inbox: Inbox, work: Callable[[], None] | None = None) -> None:
        """Pulls, or lets another thread pull, until the inbox has news."""
        me, turn, sleeping = get_ident(), self._turn, self._sleeping
        try:
            while not inbox.has_news:
                if turn.setdefault(None, me) == me:
                    if inbox.has_news:  # from the thread that has just left
                        break
                    if work and not self._event:
                        work()
                    else:
                        self._pull()
                elif inbox in sleeping:
                    inbox.bell.get()
                else:
                    sleeping[inbox] = None  # and look again, as the turn may just have been left
        finally:
            if None in turn and turn[None] == me:
                del turn[None]
            if inbox in sleeping:
                del sleeping[inbox]
            if sleeping and not turn:
                for other in [*sleeping][:1]:
                    other.bell.put(None)

    def between_pulls(self, call: Callable[..., None], *arguments: object) -> None:
        """Makes a call that counts as a pull."""
        inbox = Inbox({}, False)

        def work() -> None:
            call(self.handle, *arguments)
            inbox.has_news = True

        self.wait(inbox, work)

    def _find(self, request: int) -> Route | None:
        for route in [*self._arriving.values()]:
            if route.request.value == request:
                return route
        return self._routes.get(request)

    def _pull(self) -> None:
        """Runs for every token, just after the weights have pushed the interpreter out of the caches.

        So the usual path makes as few calls and objects as it can.
        """
        event = self._event
        if not event.value and _next(self.handle, self._event_out, self._error_out):
            error = _abi.Error()
            self._last_error, self._error, self._error_out = self._error, error, byref(error)
            return
        request, token = _get(event, FIELD_REQUEST), _get(event, FIELD_TOKEN)
        route = self._routes.get(request) or self._find(request)
        kind = EVENT_TOKEN if token >= 0 else _get(event, FIELD_KIND)
        if not route or kind not in _KINDS:
            event.value = None
            return
        inbox, sequence, _ = route
        if kind == EVENT_PROMPT:
            done = _get(event, _abi.FIELD_PROMPT_DONE)
            inbox.prompt_progress = done, _get(event, _abi.FIELD_PROMPT_TOKENS)
            event.value = None
        else:
            text = _text(event, self._length_out)
            is_plain = kind == EVENT_TOKEN and inbox.is_plain and len(text) == self._length.value
            if inbox.chat and is_plain:
                _reasoning(event, self._length_out)
                is_plain = not self._length.value and not _call(event, _FIRST, None)
            if is_plain:
                chunk = _new(Chunk, (text.decode(), token, "", (), None, None, sequence))
            else:
                chunk = self._chunk(inbox, sequence, None if kind == EVENT_END else token)
            event.value = None
            inbox.chunks += (chunk,)
            if kind == EVENT_END:
                inbox.ended += 1
            elif not inbox.wants_tokens:
                return
        inbox.has_news = True
        if inbox in self._sleeping:
            inbox.bell.put(None)

    def _chunk(self, inbox: Inbox, sequence: int, token: int | None) -> Chunk:
        event, length = self._event, self._length
        if inbox.sequences > 1:
            sequence += _get(event, _abi.FIELD_SEQUENCE) - inbox.first_sequence
        text = _abi.event_text(event, length)[: length.value].decode()
        reasoning = _abi.event_reasoning(event, length)[: length.value].decode()
        calls = _calls(event) if _abi.event_call(event, 0, None) else ()
        logprob = reason = None
        if token is None:
            inbox.endings[sequence] = ending = _ending(event)
            reason = ending.finish_reason
            if _get(event, _abi.FIELD_STOP) == _abi.STOP_ERROR:
                inbox.failure = (self._error or self._last_error).exception()
        elif inbox.has_logprobs:
            logprob = _logprob(_abi.event_logprobs, event)
        return Chunk(text, token, reasoning, calls, logprob, reason, sequence)
