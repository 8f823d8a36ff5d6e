"""Answers on their way."""

import asyncio
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Self

from libomni import _generator
from libomni.progress import Progress, reporting
from libomni.results import Chunk, Completion


class Stream:
    """An iterator of chunks, for `for` or `async for`. Awaiting it gives the whole answer.

    One reader at a time, and any thread may cancel. A stream is cancelled too when it is dropped,
    when its `with` block ends, and when an exception such as KeyboardInterrupt ends a wait for it.
    """

    def __init__(
        self,
        generator: _generator.Generator,
        inbox: _generator.Inbox,
        requests: Iterable[tuple[Callable[..., None], bytes, int]],
        options: object,
    ) -> None:
        self._generator, self._inbox = generator, inbox
        self._read = 0
        self._waiter: ThreadPoolExecutor | None = None
        self._waiting: Future[None] | None = None
        try:
            for request in requests:
                generator.submit(inbox, *request, options)
        except BaseException:
            self.cancel()
            raise
        self._total = len(inbox.requests) * inbox.sequences

    def cancel(self) -> None:
        """Ends the answers before the next step. What they have so far can still be read."""
        self._generator.cancel(self._inbox)

    def __del__(self) -> None:
        self._generator.forget(self._inbox)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()

    def _must_wait(self, for_token: bool) -> bool:
        if self._waiting:  # that of a cancelled task goes on to the end of its step
            wait([self._waiting])
            self._waiting = None
        inbox = self._inbox
        inbox.wants_tokens, inbox.has_news = for_token, False
        if inbox.failure:
            self.cancel()
            raise type(inbox.failure)(*inbox.failure.args)
        return inbox.ended < self._total and not (for_token and self._read < len(inbox.chunks))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Chunk:
        try:
            while self._must_wait(True):
                self._generator.wait(self._inbox)
        except BaseException:
            self.cancel()
            raise
        if self._read == len(self._inbox.chunks):
            raise StopIteration
        self._read += 1
        return self._inbox.chunks[self._read - 1]

    def results(self, progress: Progress = False) -> list[Completion]:
        """Waits for all the answers, and gives them whole, with what was read already.

        Progress counts the prompt's tokens for one answer, and answers for several.
        """
        inbox, alone = self._inbox, self._total == 1
        names = ("prompt", "token") if alone else ("generating", "answer")
        try:
            with reporting(progress, *names) as report:
                while self._must_wait(False):
                    self._generator.wait(inbox)
                    report(*(inbox.prompt_progress if alone else (inbox.ended, self._total)))
        except BaseException:
            self.cancel()
            raise
        parts: list[list[Chunk]] = [[] for _ in range(self._total)]
        for chunk in inbox.chunks:
            parts[chunk.sequence].append(chunk)
        answers = [inbox.endings[sequence] for sequence in range(self._total)]
        for answer, chunks in zip(answers, parts, strict=True):
            texts, tokens, reasoning, calls, logprobs, _, _ = zip(*chunks, strict=True)
            answer.text, answer.reasoning = "".join(texts), "".join(reasoning)
            answer.tokens = list(tokens[:-1])
            answer.tool_calls = [call for some in calls for call in some]
            answer.logprobs = list(filter(None, logprobs))
        return answers

    def result(self, progress: Progress = False) -> Completion:
        """The same for a stream of one answer."""
        if self._total != 1:
            self.cancel()
            raise TypeError("several sequences need a method that ends in _batch, or results()")
        return self.results(progress)[0]

    async def _wait_aside(self, for_token: bool) -> None:
        # In the loop's own few threads, short answers would queue behind long ones.
        self._waiter = self._waiter or ThreadPoolExecutor(1, "libomni")
        try:
            while self._must_wait(for_token):
                # The lambda keeps the stream alive, and so the route by which its end arrives.
                self._waiting = self._waiter.submit(lambda: self._generator.wait(self._inbox))
                await asyncio.wrap_future(self._waiting)
        except BaseException:
            self.cancel()
            raise

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Chunk:
        await self._wait_aside(True)
        if chunk := next(self, None):
            return chunk
        raise StopAsyncIteration

    def __await__(self) -> Generator[Any, None, Completion]:
        yield from self._wait_aside(False).__await__()
        return self.result()
