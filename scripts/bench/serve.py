#!/usr/bin/env python3
"""Time omni serve and llama.cpp servers in turn under concurrent clients, on one GGUF file.

Each client streams its chat requests one after another. Prompts share only the template's opening,
and every answer has the same length. Prints a Markdown table of the medians over the rounds. A peer
gets the best of its settings in each column. Each server is started afresh for each round, and
warmed up.
"""

import argparse
import contextlib
import json
import random
import socket
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from typing import NamedTuple

# Each is one token in the usual vocabularies.
WORDS = "time year people way day man thing life child world school state family group country hand"


class Answer(NamedTuple):
    wait: float
    prompt_tokens: int
    tokens: int


class Round(NamedTuple):
    rate: float
    median_wait: float
    worst_wait: float
    prompt_tokens: float


def commands(arguments: argparse.Namespace) -> Iterator[tuple[str, list[object]]]:
    context = arguments.prompt + arguments.generate + 128  # the rest is for the template
    total = context * arguments.clients
    yield (
        "libomni",
        [
            *(arguments.omni, "serve", arguments.model, "--backend", "cpu"),
            *("--threads", arguments.threads, "--context", context, "--cache-tokens", 2 * total),
        ],
    )
    for peer in arguments.peer:
        name, binary = peer.split("=", 1)
        for settings in arguments.peer_settings:
            # -c is for all slots together, and -t also sets the threads for prompts.
            yield (
                name,
                [
                    *(binary, "-m", arguments.model, "-t", arguments.threads),
                    *("-np", arguments.clients, "-c", total, *settings.split()),
                ],
            )


def is_ready(port: int) -> bool:
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except ConnectionError:
            return False


@contextlib.contextmanager
def serving(command: list[object]) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with tempfile.TemporaryFile() as log, subprocess.Popen(words, stdout=log, stderr=log) as server:
        try:
            while not is_ready(port):
                if server.poll() is not None:
                    log.seek(0)
                    raise SystemExit(f"{' '.join(words)} failed:\n{log.read().decode()[-2000:]}")
                time.sleep(0.1)
            yield port
        finally:
            server.terminate()


def ask(port: int, seed: int, words: int, tokens: int) -> Answer:
    text = " ".join(random.Random(seed).choices(WORDS.split(), k=words))
    body = {
        "messages": [{"role": "user", "content": f"{text}\nWrite a long story with these words."}],
        "max_tokens": tokens,
        "ignore_eos": True,
        "seed": seed,
        "temperature": 0.8,
        "top_k": 40,
        "top_p": 0.95,
        "min_p": 0,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=3600)) as connection:
        start = time.perf_counter()
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
        response = connection.getresponse()
        for line in response:
            choices = json.loads(line[6:]).get("choices") if line.startswith(b"data: {") else None
            if choices and any(map(choices[0]["delta"].get, ["content", "reasoning_content"])):
                break
        else:
            raise SystemExit(f"status {response.status}, and no text in the answer")
        wait = time.perf_counter() - start
        # The clients share the server's cores, so of the rest they parse only the last chunk.
        last = response.read().rsplit(b"\ndata: {", 1)[1].split(b"\n")[0]
    usage = json.loads(b"{" + last).get("usage")
    if not usage or usage["completion_tokens"] != tokens:
        raise SystemExit(f"expected {tokens} tokens, but the answer ends in {last!r}")
    return Answer(wait, usage["prompt_tokens"], tokens)


def run_round(arguments: argparse.Namespace, port: int) -> Round:
    def client(index: int) -> list[Answer]:
        seeds = range(index * arguments.requests, (index + 1) * arguments.requests)
        return [ask(port, seed, arguments.prompt, arguments.generate) for seed in seeds]

    with ThreadPoolExecutor(arguments.clients) as pool:
        list(pool.map(lambda index: ask(port, 10**6 + index, 4, 8), range(arguments.clients)))
        start = time.perf_counter()
        answers = [answer for own in pool.map(client, range(arguments.clients)) for answer in own]
        seconds = time.perf_counter() - start
    waits = [1000 * answer.wait for answer in answers]
    return Round(
        sum(answer.tokens for answer in answers) / seconds,
        statistics.median(waits),
        max(waits),
        statistics.mean(answer.prompt_tokens for answer in answers),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file with a chat template")
    parser.add_argument("--omni", default="build/tools/omni")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=LLAMA_SERVER")
    parser.add_argument("--peer-settings", nargs="+", default=["-fa on", "-fa off"], metavar="FLAGS")
    for name, default in {
        "clients": 16,
        "requests": 2,
        "prompt": 96,
        "generate": 128,
        "threads": 2,
        "rounds": 3,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()

    rounds: defaultdict[tuple[str, int], list[Round]] = defaultdict(list)
    for _ in range(arguments.rounds):
        for index, (name, command) in enumerate(commands(arguments)):
            with serving(command) as port:
                rounds[name, index].append(run_round(arguments, port))
    medians: defaultdict[str, list[Round]] = defaultdict(list)
    for (name, _), results in rounds.items():
        medians[name].append(Round(*map(statistics.median, zip(*results, strict=True))))

    print(
        "| Server | Tokens a second | libomni's ratio | First token, median ms | Worst ms | Prompt |"
    )
    print("| --- " * 6 + "|")
    for name, results in medians.items():
        rates, waits, worst, prompts = zip(*results, strict=True)
        ratio = medians["libomni"][0].rate / max(rates)
        cells = f"{max(rates):.0f} | {ratio:.2f} | {min(waits):.0f} | {min(worst):.0f}"
        print(f"| {name} | {cells} | {prompts[0]:.0f} |")


if __name__ == "__main__":
    main()
