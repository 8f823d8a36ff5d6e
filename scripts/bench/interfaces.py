#!/usr/bin/env python3
"""Time each feature through C, the command, Python and HTTP, on a small and a large input.

Prints a Markdown table of milliseconds. The interfaces take turns, and a cell is the best of the
rounds. The command's times are of the whole process, so they include loading. Shortcuts are off, so
every interface does the same steps. Run it with the Python of scripts/python's environment.
"""

import argparse
import contextlib
import json
import math
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

from serve import WORDS, serving

import libomni

ROOT = Path(__file__).resolve().parents[2]
Timer = Callable[[], float]


class Row(NamedTuple):
    feature: str
    size: str
    c: Timer
    command: Timer | None
    python: Timer
    http: Timer | None = None


def timed(work: Callable[..., object], *arguments: Any, **keywords: Any) -> Timer:
    """The mean over as many calls as take 20 ms, as in the C program."""

    def timer() -> float:
        start, calls = time.perf_counter(), 0
        while not calls or time.perf_counter() - start < 0.02:
            work(*arguments, **keywords)
            calls += 1
        return (time.perf_counter() - start) / calls

    return timer


def pairs(options: dict[str, Any], prefix: str = "") -> list[str]:
    texts = {key: x if isinstance(x, str) else json.dumps(x) for key, x in options.items()}
    return [f"{prefix}{key.replace('_', '-') if prefix else key}={x}" for key, x in texts.items()]


class Interfaces:
    def __init__(self, arguments: argparse.Namespace, stack: contextlib.ExitStack) -> None:
        self.path, self.omni = str(arguments.model), arguments.build / "tools/omni"
        self.tokenizer = str(arguments.tokenizer or arguments.model)
        self.loading: dict[str, Any] = {"backend": "cpu", "threads": arguments.threads}
        self.loading |= {"tokenizer": self.tokenizer, "shortcuts": False}
        self.model = libomni.Model(self.path, **self.loading)
        words = [arguments.build / "tests/bench/interfaces", self.path, *pairs(self.loading)]
        pipe = subprocess.PIPE
        self.driver = stack.enter_context(subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True))
        self.flags = [*pairs({k: v for k, v in self.loading.items() if v}, "--"), "--no-shortcuts"]
        port = stack.enter_context(serving([self.omni, "serve", self.path, *self.flags]))
        self.connection = HTTPConnection("127.0.0.1", port)
        stack.callback(self.connection.close)

    def c(self, feature: str, text: str, copies: int = 1, **options: Any) -> Timer:
        def timer() -> float:
            assert self.driver.stdin and self.driver.stdout
            print(
                feature, copies, text, *pairs(options), sep="\t", file=self.driver.stdin, flush=True
            )
            return float(self.driver.stdout.readline())

        return timer

    def run(self, *words: object, text: str = "") -> None:
        done = subprocess.run([self.omni, *map(str, words)], input=text.encode(), capture_output=True)
        if done.returncode:
            raise SystemExit(f"omni {words[0]}: {done.stderr.decode()}")

    def command(self, name: str, *words: object, text: str = "") -> Timer:
        return timed(self.run, name, self.path, *self.flags, *words, text=text)

    def http(self, path: str, **body: Any) -> Timer:
        def post() -> None:
            headers = {"Content-Type": "application/json"}
            self.connection.request("POST", "/v1/" + path, json.dumps(body), headers)
            response = self.connection.getresponse()
            answer = response.read()
            if response.status != 200:
                raise SystemExit(f"{path}: {answer.decode()}")

        def timer() -> float:
            self.connection.close()  # or the server may have closed it for being idle
            return timed(post)()

        return timer

    def text(self, tokens: int) -> str:
        ids = self.model.tokenizer.encode((WORDS + " ") * (tokens // 16 + 1))
        return self.model.tokenizer.decode(ids[:tokens])


def text_rows(i: Interfaces) -> Iterator[Row]:
    for size, path in (
        ("a test fixture", str(ROOT / "tests/fixtures/tiny-llama")),
        ("the model", i.path),
    ):
        command = timed(i.run, "eval", path, *i.flags, "--tokens=1", "--out=/dev/null")
        yield Row("Load", size, i.c("load", path), command, timed(libomni.Model, path, **i.loading))
    tokenizer = i.model.tokenizer
    for count in 16, 250_000:
        size, text = f"{count:,} tokens", i.text(count)
        command = timed(i.run, "tokenize", i.tokenizer, text=text)
        yield Row("Tokenize", size, i.c("tokenize", text), command, timed(tokenizer.encode, text))
        python = timed(tokenizer.decode, tokenizer.encode(text))
        yield Row("Detokenize", size, i.c("detokenize", text), None, python)
    for count in 1, 999:
        messages = [{"role": ["user", "assistant"][n % 2], "content": WORDS} for n in range(count)]
        python = timed(tokenizer.apply_chat_template, messages)
        yield Row(
            "Chat template",
            f"{count} in the history",
            i.c("template", json.dumps(messages)),
            None,
            python,
        )


def completion(
    i: Interfaces, feature: str, size: str, text: str, copies: int = 1, **options: Any
) -> Row:
    options |= {"seed": 1} | ({} if "json_schema" in options else {"ignore_eos": True})
    flags = pairs({k: v for k, v in options.items() if v is not True}, "--")
    flags += ["--raw", f"--sequences={copies}", *["--ignore-eos"] * ("ignore_eos" in options)]
    body, python = dict(options), timed(i.model.generate_batch, [text] * copies, **options)
    if feature == "Stream":
        body["stream"] = True
        python = timed(lambda: deque(x.text for x in i.model.generate(text, stream=True, **options)))
    if schema := body.pop("json_schema", None):
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "x", "schema": schema},
        }
    return Row(
        feature,
        size,
        i.c("complete", text, copies, raw=True, **options),
        i.command("run", *flags, text=text),
        python,
        i.http("completions", prompt=[text] * copies, **body),
    )


def schema_of(count: int) -> dict[str, Any]:
    fields = {f"field{n}": {"enum": WORDS.split()} for n in range(count)}
    return {
        "type": "object",
        "properties": fields,
        "required": [*fields],
        "additionalProperties": False,
    }


def generation_rows(i: Interfaces) -> Iterator[Row]:
    short = i.text(4)
    for count in 16, 512:
        yield completion(i, "Prompt", f"{count} tokens", i.text(count), max_tokens=1)
    for feature in "Generate", "Stream":
        for count in 16, 256:
            yield completion(i, feature, f"{count} tokens", short, max_tokens=count)
    for count in 2, 32:
        yield completion(i, "Batch", f"{count} answers of 32", short, count, max_tokens=32)
    for count in 1, 100:
        yield completion(
            i, "Schema", f"{count} in the object", short, json_schema=schema_of(count), max_tokens=128
        )
    for count in 1, 4:
        functions = [{"name": f"tool{n}", "parameters": schema_of(1)} for n in range(count)]
        request: dict[str, Any] = {
            "messages": [{"role": "user", "content": short}],
            "tools": [{"type": "function", "function": each} for each in functions],
            "tool_choice": "required",
        }
        options: dict[str, Any] = {"seed": 1, "max_tokens": 48}
        c, python = (
            i.c("chat", json.dumps(request), **options),
            timed(i.model.chat, **request, **options),
        )
        yield Row(
            "Tools",
            f"{count} to choose from",
            c,
            None,
            python,
            i.http("chat/completions", **request, **options),
        )


def evaluation_rows(i: Interfaces) -> Iterator[Row]:
    model, sink = i.model, "--out=/dev/null"
    for count in 1, 32:
        text = i.text(16)
        tokens = f"--tokens={model.tokenizer.encode(text) * count}"
        yield Row(
            "Embeddings",
            f"{count} of 16 tokens",
            i.c("complete", text, count, raw=True, embed="mean"),
            i.command("eval", tokens, f"--batch={count}", "--outputs=pooled_mean", sink),
            timed(model.embed_batch, [text] * count),
            i.http("embeddings", input=[text] * count),
        )
    for count in 16, 512:
        size, text = f"{count} tokens", i.text(count)
        yield Row(
            "Score",
            size,
            i.c("complete", text, raw=True, max_tokens=0, prompt_logprobs=0),
            i.command("eval", "-f", "/dev/stdin", text=text),
            timed(model.score, text),
            i.http("completions", prompt=text, max_tokens=0, echo=True, logprobs=0),
        )
        ids = model.tokenizer.encode(text)
        command = i.command("eval", f"--tokens={ids}", sink)
        yield Row("Forward", size, i.c("forward", text), command, timed(model.forward, ids))


def session_rows(i: Interfaces) -> Iterator[Row]:
    for count in 16, 512:
        size, text, session = f"{count} tokens", i.text(count), i.model.session()
        session.append(i.model.tokenizer.encode(text))
        chat = partial(i.command, "chat", "--shortcuts")  # or it keeps nothing to save
        chat("-n", 1, text=f"{text}\n/save chat.session\n")()
        command = chat(text="/load chat.session\n/save chat.session\n")
        yield Row("Save", size, i.c("save", text), command, timed(session.save, "python.session"))
        python = timed(i.model.restore, "python.session")
        yield Row("Restore", size, i.c("restore", text), chat(text="/load chat.session\n"), python)


def measure(arguments: argparse.Namespace, best: dict[str, dict[str, list[float]]]) -> None:
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.chdir(stack.enter_context(tempfile.TemporaryDirectory())))
        interfaces = Interfaces(arguments, stack)
        for rows in text_rows, generation_rows, evaluation_rows, session_rows:
            for row in rows(interfaces):
                if row.feature not in (arguments.only or [row.feature]):
                    continue
                times = best.setdefault(row.feature, {}).setdefault(row.size, [math.inf] * 4)
                for column in [*range(4)] * arguments.rounds:
                    if timer := (row.c, row.command, row.python, row.http)[column]:
                        times[column] = min(times[column], 1000 * timer())
                        time.sleep(0.02)  # for its threads to stop spinning


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=lambda name: Path(name).absolute())
    parser.add_argument(
        "--tokenizer", type=lambda name: Path(name).absolute(), help="one whose template has tools"
    )
    parser.add_argument("--build", type=lambda name: Path(name).absolute(), default=ROOT / "build")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--starts", type=int, default=3, help="fresh loads of the model")
    parser.add_argument("--rounds", type=int, default=2, help="timings after each")
    parser.add_argument("--only", nargs="+", metavar="FEATURE", help="Restore needs Save")
    arguments = parser.parse_args()

    best: dict[str, dict[str, list[float]]] = {}
    # Where a process's weights land in memory is worth a few percent.
    for _ in range(arguments.starts):
        measure(arguments, best)
    print("| Feature | Input | C | Command | Python | HTTP | Python ÷ C |")
    print("| --- " * 7 + "|")
    for feature, sizes in best.items():
        for size, times in sizes.items():
            cells = (f"{float(f'{each:.3g}'):g}" if each < math.inf else "" for each in times)
            print(f"| {feature} | {size} | {' | '.join(cells)} | {times[2] / times[0]:.2f} |")


if __name__ == "__main__":
    main()
