"""Settings for a process that is mcalloc's own, which the library must not impose on a host program."""

import atexit
import contextlib
import gc
import signal
from collections.abc import Iterator


@contextlib.contextmanager
def own_process() -> Iterator[None]:
    # KeyboardInterrupt would wait for the compiler and every thread. Results are written under a guard of their own.
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Importing and tracing make many lasting objects, which the collector would search again and again.
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    # Nor need it search them at exit, which takes it half a second. Every file is closed by then.
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        signal.signal(signal.SIGINT, handler)
