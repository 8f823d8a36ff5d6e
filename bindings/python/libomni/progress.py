"""Progress bars, and Ctrl-C for calls that stay long in the library."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from libomni import _abi

Report = Callable[[int, int], object]
# A function of (done, total); True for a bar; False for none; None for a bar on a terminal.
Progress = Report | bool | None


@contextlib.contextmanager
def reporting(progress: Progress, label: str, unit: str) -> Iterator[Report]:
    if callable(progress):
        yield progress
    elif progress or (progress is None and sys.stderr and sys.stderr.isatty()):
        from tqdm.auto import tqdm

        delay = 0 if progress else 0.5
        with tqdm(desc=label, unit=unit, unit_scale=unit == "B", delay=delay, leave=False) as bar:

            def report(done: int, total: int) -> None:
                bar.total = total
                bar.update(done - bar.n)

            yield report
    else:
        yield lambda done, total: None


def run(
    call: Callable[[], None], options: _abi.Options, progress: Progress, label: str, unit: str
) -> None:
    """Makes a call that reads `options`, and cancels it if anything raises meanwhile.

    The call gets a thread of its own. On the main thread a signal's exception would be raised on
    entering the callback, where no handler can catch it and ctypes drops it.
    """
    failures: list[BaseException] = []
    running = threading.Lock()
    with reporting(progress, label, unit) as report:

        def tell(user: None, done: int, total: int) -> int:
            try:
                report(done, total)
            except BaseException as failure:
                failures.append(failure)
            return len(failures)

        def work() -> None:
            callback = _abi.ProgressFunction(tell)
            with running:
                _abi.options_set_progress(options, callback, None)
                try:
                    if not failures:
                        call()
                except BaseException as failure:
                    failures.append(failure)
                _abi.options_set_progress(options, _abi.ProgressFunction(), None)

        thread = threading.Thread(target=work, name="libomni")
        try:
            thread.start()
            thread.join()
        except BaseException as failure:
            failures.append(failure)
            with running:  # the call has now ended, or will never start
                pass
    try:
        if failures:
            raise failures[0]
    finally:
        failures.clear()  # or the traceback's cycle would keep a half-loaded model alive
