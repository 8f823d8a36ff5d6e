#!/usr/bin/env python3
"""Time libomni and its peers in turn on the same files, and print Markdown tables.

FOLDER holds SHAPE-TYPE.gguf: what shapes.py wrote, and what llama-quantize made of that.
Short trials choose each peer's best settings, for prompts and for generation apart.
Each figure is then the median over rounds in which the engines take turns.
"""

import argparse
import json
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from chart import draw
from engines import Engine, Omni, Peer, Rates, Settings, Work, output
from shapes import SHAPES, layer_weights, read_share

PHASES = ("prompt", "generate")
FLOATS = ("BF16", "F16")
TABLE = [
    f"{shape}-{kind}"
    for shape in ("omni-64m", "omni-moe", "smol-135m", "qwen3-0.6b", "llama-1b")
    for kind in ("BF16", "Q8_0", "Q4_0", "Q4_K_M")
    if (shape, kind) != ("omni-moe", "Q4_K_M")
]


class Cell(NamedTuple):
    shape: str
    kind: str
    rates: list[Rates]  # by engine, libomni first

    def ratio(self, phase: str) -> float:
        return self.rates[0][phase] / max(rates[phase] for rates in self.rates[1:])


def phases_of(work: Work) -> list[str]:
    return [phase for phase in PHASES if getattr(work, phase)]


def plan(engine: Engine, work: Work) -> dict[Settings, Work]:
    """The runs that give each phase the engine's best settings."""
    if len(engine.settings) == 1:
        return {engine.settings[0]: work}
    share = 4 if work.prompt > 64 else 1
    trial = work._replace(
        prompt=work.prompt // share, generate=math.ceil(work.generate / 4), depth=work.depth // 4
    )
    tried = {settings: engine.rates(trial, settings) for settings in engine.settings}
    runs: dict[Settings, Work] = {}
    for phase in phases_of(work):
        _, best = max((rates[phase], settings) for settings, rates in tried.items())
        run = runs.get(best, work._replace(prompt=0, generate=0))
        runs[best] = run._replace(**{phase: getattr(work, phase)})
    return runs


def measure(engines: list[Engine], work: Work, rounds: int, seconds: int) -> list[Rates]:
    plans = [plan(engine, work) for engine in engines]
    samples: list[dict[str, list[float]]] = [defaultdict(list) for _ in engines]
    deadline = time.monotonic() + seconds
    for _ in range(rounds):
        if time.monotonic() > deadline:
            break
        for engine, runs, own in zip(engines, plans, samples, strict=True):
            for settings, run in runs.items():
                for phase, rate in engine.rates(run, settings).items():
                    own[phase].append(rate)
    return [{phase: statistics.median(rates) for phase, rates in own.items()} for own in samples]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*cells: object) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def ceiling_shares(cell: Cell, work: Work, ceilings: dict[str, float]) -> Iterator[str]:
    """Prompts count the layers' products alone, and generation the bytes of the weights in use."""
    shape, ours = SHAPES[cell.shape], cell.rates[0]
    if work.prompt:
        ceiling = ceilings.get("int16" if cell.kind in FLOATS else "int8", math.nan)
        yield f"{ours['prompt'] * 2 * layer_weights(shape) / 1e9 / ceiling:.0%}"
    if work.generate:
        read = ours["generate"] / work.sessions * work.model.stat().st_size * read_share(shape)
        yield f"{read / 1e9 / ceilings['read']:.0%}"


def print_means(cells: list[Cell], phases: list[str]) -> None:
    groups = {
        "quantised prompts": ("prompt", [cell for cell in cells if cell.kind not in FLOATS]),
        "16-bit prompts": ("prompt", [cell for cell in cells if cell.kind in FLOATS]),
        "generation": ("generate", cells),
    }
    for label, (phase, members) in groups.items():
        if members and phase in phases:
            ratios = [cell.ratio(phase) for cell in members]
            mean = statistics.geometric_mean(ratios)
            print(f"\nMean ratio, {label}: {mean:.2f} (least {min(ratios):.2f})", end="")
    print()


def compare_rates(engines: list[Engine], works: list[Work], arguments: argparse.Namespace) -> None:
    # A virtual machine's memory is sometimes slower for a whole process, so take the best of a few.
    command = arguments.build / "tests/bench/ceilings", arguments.threads
    ceilings = max((json.loads(output(*command)) for _ in range(3)), key=lambda each: each["read"])
    print(f"Ceilings in GB/s and Gop/s: {ceilings}\n")
    print_head("Shape", "Type", *(engine.name for engine in engines), "Ratio", "Share of ceiling")
    cells, phases = [], phases_of(works[0])
    for work in works:
        shape, kind = work.model.stem.rsplit("-", 1)
        cell = Cell(shape, kind, measure(engines, work, arguments.rounds, arguments.seconds))
        cells.append(cell)
        print_row(
            *(shape, kind),
            *(" / ".join(f"{r[p]:.{int(r[p] < 100)}f}" for p in phases) for r in cell.rates),
            " / ".join(f"{cell.ratio(phase):.2f}" for phase in phases),
            " / ".join(ceiling_shares(cell, work, ceilings)),
        )
    print_means(cells, phases)
    if arguments.chart:
        ratios = {f"{c.shape} {c.kind}": [c.ratio(phase) for phase in phases] for c in cells}
        arguments.chart.write_text(draw(phases, ratios))


def compare_starts(engines: list[Engine], works: list[Work], rounds: int) -> None:
    """Whole processes that load the model and run a one-token prompt twice."""
    runs = [(engine, settings) for engine in engines for settings in engine.settings[:1]]
    runs += [
        (engine, ("-rtr", "1")) for engine in engines if isinstance(engine, Peer) and engine.is_ik
    ]
    labels = [engine.name + " repacking" * ("-rtr" in settings) for engine, settings in runs]
    print("Seconds from start to exit / peak MB\n")
    print_head("File", "MB", *labels)
    for work in works:
        one = work._replace(prompt=1, generate=0)
        samples = [[engine.start(one, settings) for engine, settings in runs] for _ in range(rounds)]
        medians = [
            map(statistics.median, zip(*own, strict=True)) for own in zip(*samples, strict=True)
        ]
        figures = [f"{seconds:.2f} / {peak / 1e6:.0f}" for seconds, peak in medians]
        print_row(work.model.stem, f"{work.model.stat().st_size / 1e6:.0f}", *figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--peer", action="append", required=True, metavar="NAME=LLAMA_BENCH")
    parser.add_argument("--files", nargs="+", default=TABLE, metavar="SHAPE-TYPE")
    parser.add_argument("--flags", default="--no-shortcuts", help="for omni bench")
    parser.add_argument("--start", action="store_true", help="measure start-up and peak memory")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the ratios in")
    parser.add_argument(
        "--seconds", type=int, default=600, help="for a file's last round to start in"
    )
    sizes = {"threads": 2, "prompt": 512, "generate": 64, "depth": 0, "sessions": 1, "repeat": 1}
    for name, default in (sizes | {"rounds": 3}).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()

    engines: list[Engine] = [Omni(arguments.build / "tools/omni", tuple(arguments.flags.split()))]
    for name, program in (peer.split("=", 1) for peer in arguments.peer):
        engines.append(Peer(name, Path(program)))
    given = {name: getattr(arguments, name) for name in sizes}
    works = [Work(arguments.folder / f"{name}.gguf", **given) for name in arguments.files]
    if arguments.start:
        compare_starts(engines, works, arguments.rounds)
    else:
        compare_rates(engines, works, arguments)


if __name__ == "__main__":
    main()
