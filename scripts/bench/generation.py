#!/usr/bin/env python3
"""Time the generation of real text by omni serve and by llama.cpp servers, on GGUF files.

Every engine runs plain and with its own speculation. All are up at once, and take turns at each
prompt of prompts.toml. They start afresh for each kind of sampling and each round, so none has seen
a prompt before. A rate runs from the first token to the last. An answer takes a fraction of a
second, which any disturbance lengthens, so each engine has its best over the rounds.
A case is left out for all if any engine's answer loops or is too short to time.
Do not run it at a real-time priority, under which a server sends its tokens late and in bursts.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import time
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from compare import print_head, print_row
from serve import serving

OURS, OURS_PLAIN = "libomni", "libomni plain"
LEAST_TOKENS = 16
# libomni's own defaults, which hold for a model that sets none. Every engine is given the same.
SAMPLING = '{"temperature": 0.85, "top_k": 50, "top_p": 0.85, "min_p": 0}'
# Their default n-grams are so long that a short answer has none.
LLAMA_DRAFTS = "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 5"
IK_DRAFTS = "--spec-type ngram-simple:n_max=5,ngram_size_n=3,ngram_size_m=5"


class Case(NamedTuple):
    file: str
    task: str
    number: int
    sampling: str


Rates = dict[str, float]  # tokens a second, by engine


def commands(arguments: argparse.Namespace, file: Path) -> Iterator[tuple[str, list[object]]]:
    context = arguments.generate + 1024
    ours = [
        *(arguments.omni, "serve", file, "--backend", "cpu"),
        *("--threads", arguments.threads, "--context", context),
    ]
    yield OURS, ours
    yield OURS_PLAIN, [*ours, "--no-shortcuts"]
    drafts = dict(each.split("=", 1) for each in arguments.peer_drafts)
    for name, program in (peer.split("=", 1) for peer in arguments.peer):
        usage = subprocess.run([program, "--help"], capture_output=True, text=True, check=False)
        is_ik = "-rtr" in usage.stdout + usage.stderr
        plain = [program, "-m", file, "-t", arguments.threads, "-np", 1, "-c", context, "--jinja"]
        plain += ["-rtr"] * is_ik
        yield f"{name} plain", plain
        flags = drafts.get(name, IK_DRAFTS if is_ik else LLAMA_DRAFTS)
        yield f"{name} drafting", [*plain, *flags.split()]


def loops(text: str) -> bool:
    """Whether a quarter of its runs of 32 characters have come before."""
    runs = [text[at : at + 32] for at in range(len(text) - 31)]
    return len(set(runs)) < 0.75 * len(runs)


def text_of(line: bytes) -> str:
    choices = json.loads(line[6:]).get("choices") if line.startswith(b"data: {") else None
    delta = choices[0]["delta"] if choices else {}
    return delta.get("content") or delta.get("reasoning_content") or ""


def ask(port: int, prompt: str, settings: dict[str, object]) -> float | None:
    """The rate, unless the answer is to be left out."""
    body = {
        "messages": [{"role": "user", "content": prompt}],
        "stream": True,
        "stream_options": {"include_usage": True},
        **settings,
    }
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=3600)) as connection:
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
        response = connection.getresponse()
        if response.status != 200:
            raise SystemExit(f"status {response.status}: {response.read().decode()}")
        first = next(filter(None, map(text_of, response)), "")
        start = time.perf_counter()
        rest = response.read()  # parsed later, as the client shares the server's cores
        seconds = time.perf_counter() - start
    lines = [line for line in rest.splitlines() if line.startswith(b"data: {")]
    tokens: int = json.loads(lines[-1][6:])["usage"]["completion_tokens"] if first else 0
    if tokens < LEAST_TOKENS or loops(first + "".join(map(text_of, lines))):
        return None
    return (tokens - 1) / seconds


def run_round(
    arguments: argparse.Namespace, file: Path, sampling: str, prompts: dict[str, list[str]]
) -> Iterator[tuple[Case, str, float | None]]:
    settings = json.loads(arguments.sampling) if sampling == "sampled" else {"temperature": 0}
    settings |= {"max_tokens": arguments.generate, "seed": 1}
    with contextlib.ExitStack() as stack:
        ports = [
            (name, stack.enter_context(serving(each))) for name, each in commands(arguments, file)
        ]
        for _, port in ports:
            ask(port, "Name some animals.", settings | {"max_tokens": 8})
        time.sleep(arguments.pause)
        for task, texts in prompts.items():
            for number, text in enumerate(texts[: arguments.prompts]):
                ports.append(ports.pop(0))
                for name, port in ports:
                    yield Case(file.stem, task, number, sampling), name, ask(port, text, settings)


def measure(arguments: argparse.Namespace) -> tuple[dict[Case, Rates], int]:
    """The cases that count, and how many were left out."""
    prompts = tomllib.loads(Path(__file__).with_name("prompts.toml").read_text())
    samples: dict[Case, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    left_out = set()
    for file in arguments.files:
        for sampling in ["greedy", "sampled"] * arguments.rounds:
            for case, name, rate in run_round(arguments, file, sampling, prompts):
                if rate:
                    samples[case][name].append(rate)
                else:
                    left_out.add(case)
    return {
        case: {name: max(rates) for name, rates in own.items()}
        for case, own in samples.items()
        if case not in left_out
    }, len(left_out)


def worst_ratio(group: list[Rates], rivals: list[str]) -> float:
    return min(rates[OURS] / rates[name] for rates in group for name in rivals)


def print_group(label: str, group: list[Rates], names: list[str]) -> None:
    """A peer's ratio is to the engine with the best mean in the group, and its worst to any."""
    means = {name: statistics.geometric_mean(rates[name] for rates in group) for name in names}
    cells = [f"{mean:.0f}" for mean in means.values()]
    for rivals in filter(None, [[OURS_PLAIN], names[2:]]):
        worst = worst_ratio(group, rivals)
        cells.append(f"{means[OURS] / max(means[name] for name in rivals):.2f} ({worst:.2f})")
    print_row(label, len(group), *cells)


def report(cases: dict[Case, Rates]) -> None:
    names = [OURS, OURS_PLAIN]
    names += sorted(set(next(iter(cases.values()))) - set(names))
    groups: dict[str, list[Rates]] = defaultdict(list)
    for fields in [("file", "task"), ("file",), ("task",), ("sampling",), ()]:
        for case, rates in cases.items():
            groups[", ".join(getattr(case, field) for field in fields) or "all"].append(rates)
    print("Geometric means of tokens a second, and libomni's ratios with their worst case\n")
    print_head("Group", "Cases", *names, "To plain", *["To the fastest peer"] * (len(names) > 2))
    for label, group in groups.items():
        print_group(label, group, names)
    print("\nThe answers where libomni does worst\n")
    print_head("Answer", *names)
    for rivals in filter(None, [[OURS_PLAIN], names[2:]]):
        ratios = {case: worst_ratio([rates], rivals) for case, rates in cases.items()}
        for case in sorted(ratios, key=ratios.__getitem__)[:3]:
            print_row(" ".join(map(str, case)), *(f"{cases[case][name]:.0f}" for name in names))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="trained models with chat templates")
    parser.add_argument("--omni", default="build/tools/omni")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=LLAMA_SERVER")
    parser.add_argument("--peer-drafts", action="append", default=[], metavar="NAME=FLAGS")
    parser.add_argument("--sampling", default=SAMPLING, help="the model's defaults, as JSON")
    parser.add_argument("--prompts", type=int, default=5, help="for each kind of task")
    parser.add_argument(
        "--pause", type=float, default=2, help="idle seconds, in which libomni makes its 4-bit copy"
    )
    for name, default in {"generate": 96, "threads": 2, "rounds": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    cases, left_out = measure(parser.parse_args())
    if cases:
        report(cases)
    print(f"\nCases left out: {left_out}")


if __name__ == "__main__":
    main()
