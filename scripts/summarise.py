"""Prints the skips in Meson's test logs, and then the totals over the tests inside each suite."""

import json
import re
import sys
from pathlib import Path


def main(logs: list[Path]) -> None:
    passed = failed = skipped = 0
    for line in (line for log in logs for line in log.read_text(encoding="utf-8").splitlines()):
        suite = json.loads(line)
        output = suite.get("stdout") or ""
        skips = re.findall(r"^SKIP: (.*)", output, re.MULTILINE)
        if suite["result"] == "SKIP" and not skips:
            skips = ["the whole suite"]
        for reason in skips:
            print(f"SKIP: {suite['name']}: {reason}")
        skipped += len(skips)

        totals = re.search(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)", output)
        run = int(totals[1]) if totals else int(suite["result"] == "OK")
        bad = int(totals[2]) + int(totals[3]) if totals else 0
        passed += run - bad
        # A suite can also fail as a whole, by a crash or a timeout.
        failed += max(bad, suite["result"] not in ("OK", "SKIP"))
    print(f"{passed} passed, {failed} failed, {skipped} skipped")


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
