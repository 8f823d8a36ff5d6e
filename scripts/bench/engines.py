"""Running one measurement on libomni, or on a peer's llama-bench."""

import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple, Protocol

Settings = tuple[str, ...]
Rates = dict[str, float]  # tokens a second, under "prompt" and "generate"


class Work(NamedTuple):
    model: Path
    threads: int
    prompt: int
    generate: int
    depth: int = 0
    sessions: int = 1
    repeat: int = 1


class Start(NamedTuple):
    seconds: float
    peak_bytes: int


class Engine(Protocol):
    name: str
    settings: list[Settings]

    def rates(self, work: Work, settings: Settings) -> Rates: ...
    def start(self, work: Work, settings: Settings) -> Start: ...


def output(*command: object, with_log: bool = False) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, check=True, capture_output=True, text=True, errors="replace")
    return done.stdout + done.stderr * with_log


def time_process(*command: object) -> Start:
    started = time.perf_counter()
    words = [str(word) for word in command]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if status:
        raise subprocess.CalledProcessError(process.returncode, words)
    return Start(time.perf_counter() - started, usage.ru_maxrss * 1024)


class Omni:
    name = "libomni"

    def __init__(self, program: Path, flags: Settings) -> None:
        self.program = program
        self.settings = [flags]

    def command(self, work: Work, settings: Settings) -> list[object]:
        flags = [f"--{key}={value}" for key, value in work._asdict().items() if key != "model"]
        return [self.program, "bench", work.model, "--backend=cpu", "--json", *flags, *settings]

    def rates(self, work: Work, settings: Settings) -> Rates:
        result = json.loads(output(*self.command(work, settings)))
        phases = [phase for phase in ("prompt", "generate") if getattr(work, phase)]
        return {phase: result[f"{phase}_tokens_per_second"] for phase in phases}

    def start(self, work: Work, settings: Settings) -> Start:
        return time_process(*self.command(work, settings))


class Peer:
    """llama.cpp or ik_llama.cpp. Several sessions need llama-batched-bench beside llama-bench."""

    def __init__(self, name: str, program: Path) -> None:
        self.name, self.program = name, program
        usage = subprocess.run([program, "--help"], capture_output=True, text=True, check=False)
        self.is_ik = "-rtr" in usage.stdout
        self.settings: list[Settings] = [("-fa", "1"), ("-fa", "0")]
        if self.is_ik:
            self.settings += [(*base, "-rtr", "1") for base in self.settings]
            self.settings += [("-fa", "1", "-rtr", "1", "-mqkv", "1")]

    def command(self, work: Work, settings: Settings) -> list[object]:
        sizes = ["-p", work.prompt, "-n", work.generate]
        if work.depth:
            deep = ["-n", 0, "-gp", f"{work.depth},{work.generate}"]
            sizes = sizes[:2] + deep if self.is_ik else [*sizes, "-d", work.depth]
        common = ["-m", work.model, "-t", work.threads, "-r", work.repeat, "-o", "json"]
        return [self.program, *common, *sizes, *settings]

    def rates(self, work: Work, settings: Settings) -> Rates:
        if work.sessions > 1:
            return self.batched_rates(work, settings)
        results: list[dict[str, Any]] = json.loads(output(*self.command(work, settings)))
        return {
            "generate" if result["n_gen"] else "prompt": statistics.median(result["samples_ts"])
            for result in results
        }

    def batched_rates(self, work: Work, settings: Settings) -> Rates:
        values = dict(zip(settings[::2], settings[1::2], strict=True))
        flags = ["-fa", "on" if values.pop("-fa") == "1" else "off", *values]
        table = output(
            *(self.program.with_name("llama-batched-bench"), "-m", work.model, "-t", work.threads),
            *("-c", 256 * work.sessions, "-npp", 1, "-ntg", work.generate, "-npl", work.sessions),
            *flags,
            with_log=True,  # where ik_llama.cpp prints its table
        )
        row = [line for line in table.splitlines() if line.startswith("|")][-1]
        return {"generate": float(row.split("|")[8])}

    def start(self, work: Work, settings: Settings) -> Start:
        return time_process(*self.command(work, settings))
