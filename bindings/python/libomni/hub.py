"""From a name on the Hugging Face hub to a path, through huggingface_hub and its cache."""

import fnmatch
import os
import re
from collections.abc import Sequence
from pathlib import Path

from libomni._abi import StrPath
from libomni.errors import FileError

TOKENIZER = ["*.json", "*.jinja", "tokenizer.model", "merges.txt"]
# Each list of weights is fetched only if the one before it has no file.
WEIGHTS = [["model*.safetensors"], ["pytorch_model*.bin"]]
ADAPTER_WEIGHTS = [["adapter_model.safetensors"], ["adapter_model.bin"]]

_NAME = re.compile(r"(?P<repository>(?P<owner>\w[\w.-]*)/\w[\w.-]*)(:(?P<quant>.+))?", re.ASCII)


def _download(repository: str, revision: str | None, wanted: list[str], unwanted: str) -> Path:
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(
            repository, revision=revision, allow_patterns=wanted, ignore_patterns=unwanted
        )
    )


def _gguf(repository: str, revision: str | None, quant: str) -> Path:
    either_case = "".join(f"[{letter.lower()}{letter.upper()}]" for letter in quant)
    stem = quant.removesuffix(".gguf") if quant.endswith(".gguf") else f"*[-._]{either_case}"
    stem = re.sub(r"-00001-of-\d{5}$", "", stem)
    for first, every in (".gguf", ".gguf"), ("-00001-of-?????.gguf", "-?????-of-?????.gguf"):
        folder = _download(repository, revision, [stem + every], "*mmproj*")
        names = (str(path.relative_to(folder)) for path in folder.rglob("*.gguf"))
        found = [name for name in fnmatch.filter(names, stem + first) if "mmproj" not in name]
        if len(found) > 1:
            raise FileError(f"{repository}:{quant} could be any of {', '.join(sorted(found))}")
        if found:
            return folder / found[0]
    raise FileError(f"{repository} has no GGUF file for {quant}")


def resolve(name: StrPath, revision: str | None, weights: Sequence[list[str]]) -> Path:
    """A Path is never a hub name, and neither is a string whose first part is a folder here."""
    match = _NAME.fullmatch(name) if isinstance(name, str) else None
    if not match or os.path.isdir(match["owner"]):
        return Path(name)
    if match["quant"]:
        return _gguf(match["repository"], revision, match["quant"])
    for patterns in weights or [[]]:
        folder = _download(match["repository"], revision, TOKENIZER + patterns, "*/*")
        if not patterns or any(any(folder.glob(pattern)) for pattern in patterns):
            return folder
    raise FileError(f"{name} has no safetensors or PyTorch weights; for GGUF, name {name}:QUANT")
