"""What needs no loaded model: backends, inspection and export."""

import logging
import threading
import weakref
from typing import Any, Unpack

from libomni import _abi, hub
from libomni.options import LOADING, ModelOptions, RuntimeOptions, make
from libomni.progress import Progress, run

_logger = logging.getLogger("libomni")
_log = _abi.LogFunction(lambda user, line: _logger.info("%s", line.decode(errors="replace")))
_runtimes: weakref.WeakValueDictionary[object, _abi.Runtime] = weakref.WeakValueDictionary()
_lock = threading.Lock()


def shared(options: RuntimeOptions) -> _abi.Runtime:
    """Models with the same `threads` share one pool, or they would fight for the cores."""
    own = {key: options.get(key) for key in sorted(RuntimeOptions.__optional_keys__)}
    with _lock:
        runtime = _runtimes.setdefault(tuple(own.values()), _abi.Runtime())
        if not runtime:
            settings = make(own, ("runtime",))
            _abi.options_set_log(settings, _log, None)
            _abi.runtime_create(settings, runtime)
    return runtime


def backends(*, plugin_dir: _abi.StrPath | None = None) -> list[dict[str, Any]]:
    """Each plugin's "name", "path" and "devices", or the "error" that makes it unavailable."""
    buffer = _abi.Buffer()
    _abi.runtime_describe(shared({"plugin_dir": plugin_dir} if plugin_dir else {}), buffer)
    plugins: list[dict[str, Any]] = buffer.json()
    return plugins


def inspect(
    name: _abi.StrPath, *, revision: str | None = None, **options: Unpack[ModelOptions]
) -> dict[str, Any]:
    """A model's sizes and the memory that it would take, from its headers alone."""
    settings, buffer = make(options, LOADING), _abi.Buffer()
    _abi.model_inspect(_abi.terminated(hub.resolve(name, revision, hub.WEIGHTS)), settings, buffer)
    description: dict[str, Any] = buffer.json()
    return description


def export(
    name: _abi.StrPath,
    folder: _abi.StrPath,
    *,
    adapter: _abi.StrPath | None = None,
    progress: Progress = None,
    **options: Unpack[ModelOptions],
) -> None:
    """Writes a float model as a new Hugging Face folder, with `adapter` merged in."""
    settings = make(options, LOADING)
    paths = (
        _abi.terminated(hub.resolve(name, None, hub.WEIGHTS)),
        _abi.terminated(hub.resolve(adapter, None, hub.ADAPTER_WEIGHTS)) if adapter else None,
        _abi.terminated(folder),
    )
    run(lambda: _abi.model_export(*paths, settings), settings, progress, "exporting", "B")
