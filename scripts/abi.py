#!/usr/bin/env python3
"""Compares the public headers with the frozen ABI, or with --record makes them the baseline.

A release build has no debug information, so abidiff reads a stand-in made from each header: a library
with every function and type that it declares. docs/abi.md has the policy.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
BASELINE = ROOT / "tests/package/abi"
HEADERS = "omni", "plugin"
PORTABLE = "--no-architecture", "--no-corpus-path", "--no-show-locs"


def declarations(header: Path) -> str:
    text = re.sub(r"/\*.*?\*/", "", header.read_text(encoding="utf-8"), flags=re.DOTALL)
    if re.search(r"\b(enum|struct) \{|^#define \w+ +\S", text, re.MULTILINE):
        sys.exit(f"{header.name}: abidiff sees neither macros nor types without a tag")
    return text


def without_growth(text: str, baseline: Path) -> str:
    """Cuts each table that starts with its size after the baseline's last member.

    abidiff's own suppression for growth at the end also hides changes to the earlier members.
    """
    for table in ElementTree.parse(baseline).iter("class-decl"):
        members = [member.attrib["name"] for member in table.iter("var-decl")]
        if members[:1] == ["size"]:
            kept = rf"struct {table.attrib['name']} \{{[^}}]*?\b{members[-1]}\b[^;]*;"
            text = re.sub(rf"({kept})[^}}]*", r"\1", text)
    return text


def stand_in(text: str, version_script: Path | None, library: Path) -> None:
    lines = [text]
    functions = re.findall(r"^(?!typedef)\w[^;{}#]*\bomni_\w+\([^;]*\)(?=;)", text, re.MULTILINE)
    lines += [f"{function} {{}}" for function in functions]
    # abidiff compares only what a symbol leads to.
    types = re.findall(r"\b(enum|struct) (\w+) \{", text)
    lines += [f"{kind} {tag} *{tag}_type;" for kind, tag in types]
    script = [f"-Wl,--version-script={version_script}"] if version_script else []
    command = ["gcc", "-g", "-w", "-shared", "-fPIC", *script, "-xc", "-", "-o", str(library)]
    subprocess.run(command, check=True, input="\n".join(lines), encoding="utf-8")


def describe(library: Path) -> str:
    command = ["abidw", *PORTABLE, "--no-comp-dir-path", "--type-id-style", "hash", str(library)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def versions(description: str) -> dict[str, str]:
    """The version node of each function."""
    return dict(re.findall(r"<elf-symbol name='(\w+)' version='([^']+)'.*'func-type'", description))


def breaks(baseline: Path, library: Path) -> str:
    """What the library breaks, or nothing."""
    rules = "--no-added-syms", "--no-default-suppression"
    command = ["abidiff", *PORTABLE, *rules, str(baseline), str(library)]
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8")
    if done.returncode:
        return done.stdout or "abidiff failed\n"
    frozen = versions(baseline.read_text(encoding="utf-8"))
    return "".join(
        f"{name} is new, and {node} is closed: give it a new node in core/libomni.map\n"
        for name, node in versions(describe(library)).items()
        if name not in frozen and node in frozen.values()
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="replace the baseline")
    parser.add_argument("--root", type=Path, default=ROOT, help="the tree whose headers to read")
    arguments = parser.parse_args()
    report = ""
    with tempfile.TemporaryDirectory() as folder:
        for header in HEADERS:
            text = declarations(arguments.root / f"include/omni/{header}.h")
            script = arguments.root / "core/libomni.map" if header == "omni" else None
            baseline, library = BASELINE / f"{header}.abi", Path(folder, f"{header}.so")
            stand_in(text if arguments.record else without_growth(text, baseline), script, library)
            if arguments.record:
                baseline.write_text(describe(library), encoding="utf-8")
            else:
                report += breaks(baseline, library)
    print(report, end="")
    return bool(report)


if __name__ == "__main__":
    sys.exit(main())
