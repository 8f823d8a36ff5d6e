"""Run decoder-only language models from Hugging Face folders, GGUF files and PyTorch checkpoints."""

from libomni import _abi
from libomni.errors import (
    ArgumentError,
    BackendError,
    CacheFullError,
    ContextFullError,
    FileError,
    FormatError,
    LimitError,
    NumericError,
    OmniError,
    OutOfMemoryError,
    TemplateError,
    UnsupportedError,
)
from libomni.forward import Output
from libomni.model import Model
from libomni.options import describe_options
from libomni.results import Chunk, Completion, Logprob, ToolCall
from libomni.runtime import backends, export, inspect
from libomni.session import Adapter, Restored, Sampler, Session
from libomni.stream import Stream
from libomni.tokenizer import Tokenizer

__version__: str = _abi.version().decode()
__all__ = [
    "Adapter",
    "ArgumentError",
    "BackendError",
    "CacheFullError",
    "Chunk",
    "Completion",
    "ContextFullError",
    "FileError",
    "FormatError",
    "LimitError",
    "Logprob",
    "Model",
    "NumericError",
    "OmniError",
    "OutOfMemoryError",
    "Output",
    "Restored",
    "Sampler",
    "Session",
    "Stream",
    "TemplateError",
    "Tokenizer",
    "ToolCall",
    "UnsupportedError",
    "backends",
    "describe_options",
    "export",
    "inspect",
]
