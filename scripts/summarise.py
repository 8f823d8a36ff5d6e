"""Prints the skips, and then the totals over the tests inside each suite.

It reads Meson's JSON logs, and the text that it, a suite or pytest has printed.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path

OUTCOMES = "passed", "failed", "skipped"


def checks(output: str) -> Counter[str]:
    totals: Counter[str] = Counter()
    for run, *bad in re.findall(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)", output):
        failed = sum(map(int, bad))
        totals.update(passed=int(run) - failed, failed=failed)
    return totals


def count_suite(line: str) -> Counter[str]:
    suite = json.loads(line)
    output = suite.get("stdout") or ""
    skips = re.findall(r"^SKIP: (.*)", output, re.MULTILINE)
    if suite["result"] == "SKIP" and not skips:
        skips = ["the whole suite"]
    for reason in skips:
        print(f"SKIP: {suite['name']}: {reason}")
    totals = checks(output) or Counter(passed=int(suite["result"] == "OK"))
    # A suite can also fail as a whole, by a crash or a timeout.
    totals["failed"] = max(totals["failed"], suite["result"] not in ("OK", "SKIP"))
    totals["skipped"] = len(skips)
    return totals


def count_text(text: str) -> Counter[str]:
    for line in re.findall(r"^SKIP.*", text, re.MULTILINE):
        print(line)
    totals = checks(text)
    for count, outcome in re.findall(rf"(\d+) ({'|'.join(OUTCOMES)})", text.rstrip().split("\n")[-1]):
        totals[outcome] += int(count)
    return totals


def main(logs: list[Path]) -> None:
    totals: Counter[str] = Counter()
    for log in logs:
        text = log.read_text(encoding="utf-8")
        for each in (
            map(count_suite, text.splitlines()) if log.suffix == ".json" else [count_text(text)]
        ):
            totals += each
    print(", ".join(f"{totals[outcome]} {outcome}" for outcome in OUTCOMES))


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
