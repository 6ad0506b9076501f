"""One executable for each distinct program: from memory, else from disk, else from the compiler."""

import functools
import pickle
import threading
import weakref
from typing import Any

import jax
from jax.experimental import serialize_executable

from mcalloc.engine import disk, xla

# Recorded with `jax.monitoring` whenever an executable comes from disk.
LOAD_EVENT = "/mcalloc/kernel_loaded"


class Program:
    """`key` is `None` for a program that cannot be shared."""

    def __init__(self, key: str | None) -> None:
        self.key = key
        self.executable: Any = None
        self._lock = threading.Lock()

    def load(self) -> bool:
        """Whether the executable is ready, after looking on disk."""
        with self._lock:
            if self.executable is None and self.key and uses_disk() and (contents := disk.read(self.key)):
                self.executable = _deserialised(contents)
            return self.executable is not None

    def compile(self, lowered: Any, text: str) -> None:
        with self._lock:
            if self.executable is not None:
                return
            watch = _jax_cache_watch()
            watch.hit = False
            self.executable = xla.compile_lowered(lowered, has_barriers="optimization_barrier" in text)
            # One that came from JAX's own cache serialises without its machine code, and fails only when it is run.
            if self.key and uses_disk() and not watch.hit and (contents := _serialised(self.executable)):
                disk.write(self.key, contents)


_programs: weakref.WeakValueDictionary[str, Program] = weakref.WeakValueDictionary()
_programs_lock = threading.Lock()


def program(key: str | None) -> Program:
    """The program with this key, which is the same object for as long as any kernel holds it."""
    with _programs_lock:
        return Program(None) if key is None else _programs.setdefault(key, Program(key))


def forget_programs() -> None:
    with _programs_lock:
        _programs.clear()


def uses_disk() -> bool:
    """The processes of a cluster may wait for each other while they compile, so none of them may skip it."""
    return jax.process_count() == 1 and disk.folder() is not None


def _serialised(executable: Any) -> bytes | None:
    try:
        devices = [device.id for device in executable.runtime_executable().local_devices()]
        return pickle.dumps((devices, serialize_executable.serialize(executable)))
    except (ValueError, TypeError, NotImplementedError, pickle.PicklingError, jax.errors.JaxRuntimeError):
        return None


def _deserialised(contents: bytes) -> Any:
    try:
        device_ids, (code, in_tree, out_tree) = pickle.loads(contents)
        by_id = {device.id: device for device in jax.devices()}
        devices = [by_id[number] for number in device_ids]
        executable = serialize_executable.deserialize_and_load(code, in_tree, out_tree, execution_devices=devices)
    except Exception:  # whatever is wrong with an entry, compiling replaces it
        return None
    jax.monitoring.record_event(LOAD_EVENT)
    return executable


_this_thread = threading.local()


@functools.cache
def _jax_cache_watch() -> threading.local:
    """Its `hit` is set when JAX's own disk cache serves this thread."""

    def listen(event: str, **_: Any) -> None:
        if event == "/jax/compilation_cache/cache_hits":
            _this_thread.hit = True

    jax.monitoring.register_event_listener(listen)
    return _this_thread
