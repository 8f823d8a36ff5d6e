"""Threads, asyncio, signals, the collector and fork."""

import asyncio
import contextlib
import gc
import multiprocessing
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import libomni

ENDLESS = {"max_tokens": 1 << 17}
# A shell starts its background jobs with SIGINT ignored, and then Python sets no handler.
signal.signal(signal.SIGINT, signal.default_int_handler)


def assert_idle(model):
    """A cancelled request ends at the next pull."""
    assert model.generate("1").text == "abc"
    assert model.statistics()["running"] == model.statistics()["waiting"] == 0


def ctrl_c_once():
    """A progress function that sends the signal, and lets the main thread take it."""
    sent = []

    def progress(done, total):
        if not sent:
            sent.append(done)
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.3)

    return progress


def test_threads_get_their_own_answers(llama):
    def ask(seed):
        options = {"seed": seed, "max_tokens": 5 + seed, "ignore_eos": True}
        llama.generate([1], stream=True)
        if seed % 2:
            return [chunk.token for chunk in llama.generate([seed], stream=True, **options)][:-1]
        return llama.generate([seed], **options).tokens, llama([seed] * 40).logits.tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(48))) == [ask(seed) for seed in range(48)]


def test_a_short_answer_does_not_wait_for_a_long_one(chain):
    endless = chain.generate("~", stream=True, **ENDLESS)
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(endless.result)
        while not chain.statistics()["generated_tokens"]:
            time.sleep(0.001)
        assert [chain.generate("1").text for _ in range(20)] == ["abc"] * 20
        endless.cancel()
        assert long.result().finish_reason == "cancelled"


def test_abandoned_streams_cancel(chain):
    for _ in chain.generate("~", stream=True, **ENDLESS):
        break
    assert_idle(chain)
    with chain.generate("~", stream=True, **ENDLESS) as kept:
        next(kept)
    assert_idle(chain)
    cycle = [chain.generate("~", stream=True, **ENDLESS)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert_idle(chain)
    with pytest.raises(libomni.ArgumentError):
        chain.generate_batch(["~", [999]], **ENDLESS)
    assert_idle(chain)


def test_asyncio(chain):
    async def read():
        return "".join([chunk.text async for chunk in chain.generate("3", stream=True)])

    async def main():
        endless = asyncio.ensure_future(chain.generate("~", stream=True, **ENDLESS))
        text, answer = await asyncio.gather(read(), chain.chat("hi", stream=True))
        assert (text, answer.text, endless.done()) == ("de", "abc", False)
        endless.cancel()
        with pytest.raises(asyncio.CancelledError):
            await endless

    asyncio.run(main())
    gc.collect()
    for thread in threading.enumerate():
        if thread.name.startswith("libomni"):
            thread.join(30)
            assert not thread.is_alive()
    assert_idle(chain)


def test_ctrl_c_stops_loading(chain_folder):
    with pytest.raises(KeyboardInterrupt):
        libomni.Model(chain_folder, progress=ctrl_c_once())
    with pytest.raises(ZeroDivisionError):
        libomni.Model(chain_folder, progress=lambda done, total: 1 / 0)


def test_ctrl_c_stops_long_prompts(chain):
    session = chain.session()
    for call in session.append, chain.forward, chain.generate:
        with pytest.raises(KeyboardInterrupt):
            call([1] * 5000, progress=ctrl_c_once())
    assert session.tokens == [] and chain.statistics()["computed_tokens"] == 512
    assert_idle(chain)


def test_ctrl_c_stops_generation(chain):
    # The timer's thread also shows that the GIL is released.
    timer = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt) as kept:
        timer.start()
        chain.generate("~", **ENDLESS)
    assert kept.tb and chain.statistics()["generated_tokens"] < ENDLESS["max_tokens"]
    assert_idle(chain)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_interrupts_anywhere_lose_no_token_of_other_streams(chain):
    class Interrupt(BaseException):
        pass

    def interrupt(number, frame):
        raise Interrupt

    victim, delays = chain.generate("~", stream=True, max_tokens=3000), random.Random(0)
    earlier = signal.signal(signal.SIGALRM, interrupt)
    try:
        while chain.statistics()["ended"] < 400:
            with contextlib.suppress(Interrupt):
                signal.setitimer(signal.ITIMER_REAL, delays.uniform(1e-5, 5e-4))
                chain.generate("~", max_tokens=30)
                signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.signal(signal.SIGALRM, earlier)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(victim.result).result().text == "~" * 3000
    assert_idle(chain)


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_fork(chain_folder):
    def work():
        assert model.generate("1").text == "abc" and model([49] * 40).logits[-1].argmax() == 97

    model = libomni.Model(chain_folder, backend="cpu", threads=2)
    work()
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == 0
