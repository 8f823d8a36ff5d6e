"""An exception for each status of omni.h, under the built-in one that fits."""


class OmniError(Exception):
    """A call into the library failed."""


class ArgumentError(OmniError, ValueError):
    """A bad argument, option or token id."""


class OutOfMemoryError(OmniError, MemoryError):
    """Out of memory or threads."""


class FileError(OmniError, OSError):
    """A file is missing or cannot be read."""


class FormatError(OmniError, ValueError):
    """A file is damaged, cut off or does not match the others."""


class UnsupportedError(OmniError, NotImplementedError):
    """Well formed, but needs something that libomni lacks."""


class BackendError(OmniError, RuntimeError):
    """A plugin or device is unavailable or failed."""


class CacheFullError(OmniError, RuntimeError):
    """The KV cache has too few free pages."""


class ContextFullError(OmniError, ValueError):
    """The sequence would outgrow the context."""


class NumericError(OmniError, ArithmeticError):
    """NaN or infinity in weights or results."""


class LimitError(OmniError, ValueError):
    """Input past a stated limit."""


class TemplateError(OmniError, ValueError):
    """The chat template failed, or refused the messages."""


BY_STATUS: dict[int, type[OmniError]] = {
    1: ArgumentError,
    2: OutOfMemoryError,
    3: FileError,
    4: FormatError,
    5: UnsupportedError,
    6: BackendError,
    7: CacheFullError,
    8: ContextFullError,
    11: NumericError,
    12: LimitError,
    13: TemplateError,
}
