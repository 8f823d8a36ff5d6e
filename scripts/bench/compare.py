#!/usr/bin/env python3
"""Time libomni and llama-bench binaries in turn, and print a Markdown table of tokens a second.

FOLDER holds what shapes.py wrote, and SHAPE-TYPE.gguf from llama-quantize for the other types.
Each figure is the median over the rounds. A peer gets the best of its settings in each column.
"""

import argparse
import json
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

WEIGHTS = {"BF16": "file", "Q8_0": "q8", "Q4_0": "q4"}
PHASES = ("prompt", "generate")

# (engine, settings, phase) to its rate in each round
Samples = defaultdict[tuple[str, str, str], list[float]]


def run_json(*command: object) -> Any:
    done = subprocess.run([str(word) for word in command], check=True, capture_output=True)
    return json.loads(done.stdout)


def time_omni(arguments: argparse.Namespace, shape: str, kind: str, samples: Samples) -> None:
    result = run_json(
        *(arguments.omni, "bench", arguments.folder / shape, "--weights", WEIGHTS[kind], "--json"),
        *("--prompt", arguments.prompt, "--generate", arguments.generate),
        *("--threads", arguments.threads, "--repeat", arguments.repeat),
    )
    for phase in PHASES:
        samples["libomni", "", phase].append(result[f"{phase}_tokens_per_second"])


def time_peer(arguments: argparse.Namespace, peer: str, model: Path, samples: Samples) -> None:
    name, binary = peer.split("=", 1)
    usage = subprocess.run([binary, "--help"], capture_output=True, text=True, check=False).stdout
    for repack in [("-rtr", 0), ("-rtr", 1)] if "-rtr" in usage else [()]:
        for result in run_json(
            *(binary, "-m", model, "-p", arguments.prompt, "-n", arguments.generate, "-o", "json"),
            *("-t", arguments.threads, "-r", arguments.repeat, "-fa", "0,1", *repack),
        ):
            key = name, f"{repack} {result['flash_attn']}", PHASES[result["n_prompt"] == 0]
            samples[key].append(statistics.median(result["samples_ts"]))


def best(samples: Samples, engine: str, phase: str) -> float:
    return max(
        statistics.median(rates) for key, rates in samples.items() if key[::2] == (engine, phase)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--omni", default="build/tools/omni")
    parser.add_argument("--peer", action="append", required=True, metavar="NAME=LLAMA_BENCH")
    parser.add_argument("--shapes", nargs="+", default=["smol-135m", "qwen3-0.6b"])
    parser.add_argument("--types", nargs="+", default=["BF16", "Q8_0"])
    for name, default in {
        "prompt": 512,
        "generate": 128,
        "threads": 2,
        "repeat": 2,
        "rounds": 3,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()

    engines = ["libomni", *(peer.split("=")[0] for peer in arguments.peer)]
    print("| Shape | Type |", " | ".join(engines), "| Ratio to the best peer |")
    print("| --- " * (len(engines) + 3) + "|")
    for shape in arguments.shapes:
        for kind in arguments.types:
            samples: Samples = defaultdict(list)
            for _ in range(arguments.rounds):
                time_omni(arguments, shape, kind, samples)
                for peer in arguments.peer:
                    time_peer(arguments, peer, arguments.folder / f"{shape}-{kind}.gguf", samples)
            rates = [[best(samples, engine, phase) for engine in engines] for phase in PHASES]
            cells = [
                f"{prompt:.0f} / {generate:.0f}" for prompt, generate in zip(*rates, strict=True)
            ]
            ratios = " / ".join(f"{ours / max(theirs):.2f}" for ours, *theirs in rates)
            print(f"| {shape} | {kind} |", " | ".join(cells), f"| {ratios} |", flush=True)


if __name__ == "__main__":
    main()
