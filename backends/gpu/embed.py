#!/usr/bin/env python3
"""Write files as C arrays, each named after its file: SPIR-V as it is, source with its includes."""

import argparse
import re
from pathlib import Path


def expanded(path: Path, folders: list[Path]) -> str:
    def included(match: re.Match[str]) -> str:
        found = next(folder / match[1] for folder in folders if (folder / match[1]).exists())
        return expanded(found, folders)

    return re.sub(r'^#include "(.+)"$', included, path.read_text(), flags=re.MULTILINE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-I", dest="folders", type=Path, action="append", default=[])
    parser.add_argument("out", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    lines = ['#include "gpu/driver.h"']
    for path in arguments.files:
        binary = path.suffix == ".spv"
        data = path.read_bytes() if binary else expanded(path, arguments.folders).encode()
        lines += [
            f"static _Alignas(4) const uint8_t {path.stem}[] = {{{','.join(map(str, data))}}};",
            f"const gpu_bytes gpu_source_{path.stem} = {{{path.stem}, sizeof {path.stem}}};",
        ]
    arguments.out.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
