#!/usr/bin/env python3
"""Clients that ask, cancel and vanish, after which the server must have everything back.

    OMNI_SOAK_SECONDS=1200 tests/command/test_soak.py

A run of a minute or more prints the server's memory as it goes, and requires it to stay flat.
"""

import json
import os
import random
import socket
import statistics
import string
import struct
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import ROOT, main
from served import CHAT, EMBED, TEXT, Served, user

SECONDS = float(os.environ.get("OMNI_SOAK_SECONDS", "2"))
CLIENTS, MEAN_PAUSE, SAMPLES = 8, 0.2, 20
# Less than the clients need together, so that sequences wait and are preempted.
CACHE_TOKENS = 512
ENDINGS = "read", "read", "close", "reset", "half close", "close within the body"


def make_request(chance):
    """Prompts start in one of a few ways, so that prefixes are kept, shared and evicted."""
    text = chance.choice("abcdef") * chance.randrange(1, 150) + f"{chance.randrange(10**9)}"
    if chance.random() < 0.1:
        return EMBED, {"input": [text, "a"]}, 200
    if chance.random() < 0.1:
        wrong = {"prompt": [text, "a" * 2 * CACHE_TOKENS]}, {"prompt": text, "regex": "("}
        return TEXT, chance.choice(wrong), 400
    body = {
        "max_tokens": chance.choice([0, 8, 40, 200]),
        "n": chance.choice([1, 1, 4]),
        "stream": chance.random() < 0.6,
        "seed": chance.randrange(1000),
    }
    body |= chance.choice([{}, {"ignore_eos": True}, {"stop": "a"}, {"regex": "[a-z]{9}[0-9]*"}])
    if chance.random() < 0.5:
        return CHAT, body | {"messages": user(text), "logprobs": chance.random() < 0.3}, 200
    return TEXT, body | {"prompt": text, "echo": True, "logprobs": chance.choice([None, 2])}, 200


class Soak(Served):
    def exchange(self, connection, chance):
        path, body, status = make_request(chance)
        data, ending = json.dumps(body).encode(), chance.choice(ENDINGS)
        missing = ending == "close within the body"
        connection.request("POST", path, data, {"Content-Length": len(data) + missing})
        if ending == "read":
            response = connection.getresponse()
            text = response.read().decode()
            self.assertEqual(response.status, status, text)
            parts = self.events(text) if body.get("stream") else [json.loads(text)]
            self.assertEqual("error" in parts[-1], status != 200, text)
            return ending
        time.sleep(chance.expovariate(500))
        if ending == "reset":
            connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif ending == "half close":
            connection.sock.shutdown(socket.SHUT_WR)
            while connection.sock.recv(1 << 16):
                pass
        connection.close()
        return ending

    def client(self, seed):
        chance, endings, connection = random.Random(seed), Counter(), self.connect()
        for _ in range(round(SECONDS / MEAN_PAUSE)):
            time.sleep(chance.expovariate(1 / MEAN_PAUSE))
            endings[self.exchange(connection, chance)] += 1
        connection.close()
        return endings

    def count(self, what):
        return len(list(Path(f"/proc/{self.server.pid}/{what}").iterdir()))

    def memory(self):
        lines = Path(f"/proc/{self.server.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))

    def test_everything_comes_back(self):
        sizes = "--context", CACHE_TOKENS, "--cache-tokens", CACHE_TOKENS, "--chunk", 32
        model = ROOT / "tests/fixtures/tiny-gemma3"  # it has windowed and full layers
        vocab = {text: i for i, text in enumerate("<|>" + string.ascii_lowercase + string.digits)}
        tokenizer = self.folder / "tokenizer.json"
        pieces = {"type": "BPE", "vocab": vocab, "merges": []}
        tokenizer.write_text(json.dumps({"model": pieces, "decoder": {"type": "Fuse"}}))
        text = "--tokenizer", tokenizer, "--chat-template", "{{ messages[0].content }}"
        self.serve("--threads", 1, *text, *sizes, model=model)
        descriptors, threads, samples = self.count("fd"), self.count("task"), []
        with ThreadPoolExecutor(CLIENTS) as pool:
            results = pool.map(self.client, range(CLIENTS))
            while SECONDS >= 60 and len(samples) < SAMPLES:
                time.sleep(SECONDS / SAMPLES)
                samples.append(self.memory())
                print(f"{len(samples) * SECONDS / SAMPLES:6.0f} s {samples[-1]:8} KiB", flush=True)
            endings = sum(results, Counter())
        self.assertEqual(set(endings), set(ENDINGS))

        for name in "requests", "sequences_waiting", "sequences_running", "cache_pages_in_use":
            self.await_metric(name, 0)
        whole = self.call(TEXT, {"prompt": "z" * (CACHE_TOKENS - 1), "ignore_eos": True})
        self.assertEqual(whole["usage"]["total_tokens"], CACHE_TOKENS)
        self.wait_for(lambda: (self.count("fd"), self.count("task")), (descriptors, threads))
        if samples:
            totals = "sequences_ended", "generated_tokens", "reused_tokens", "preemptions"
            print(dict(endings), {name: int(self.metric(name + "_total")) for name in totals})
            quarter = SAMPLES // 4
            early, late = map(statistics.median, (samples[quarter : 2 * quarter], samples[-quarter:]))
            self.assertLess(late, 1.1 * early)


if __name__ == "__main__":
    main()
