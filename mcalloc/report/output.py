"""Replacing one run's files with the next one's: all of them or none, and nobody else's."""

import contextlib
import hashlib
import json
import os
import signal
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from mcalloc.errors import InputError
from mcalloc.io.staging import sole_writer, staging_folder

# The digest of each file of the last run. A file that has changed since belongs to whoever changed it.
MANIFEST = ".mcalloc.json"


class Destination:
    """A folder for results. Making one checks that it can be written, and changes nothing."""

    def __init__(self, folder: str | os.PathLike, inputs: Iterable[Path] = ()) -> None:
        self.folder = Path(folder).expanduser()
        self._inputs = [path for path in inputs if path.exists()]
        with self._explained():
            nearest = next(path for path in (self.folder, *self.folder.absolute().parents) if os.path.lexists(path))
            # On Windows, tempfile would try an unwritable folder two billion times.
            probe = nearest / f".mcalloc-{uuid.uuid4().hex}"
            probe.mkdir()
            probe.rmdir()
            # Another writer may be moving the files; `publish` looks again under the lock.
            with contextlib.suppress(FileNotFoundError):
                self._spare_inputs(self._earlier_files())

    def publish(self, files: Mapping[str, bytes]) -> None:
        manifest = json.dumps({name: _digest(content) for name, content in files.items()}, indent=1).encode()
        with self._explained(), sole_writer(self.folder), _uninterrupted():
            earlier = self._earlier_files()
            self._spare_inputs([*earlier, *files])
            if foreign := [name for name in files if os.path.lexists(self.folder / name) and name not in earlier]:
                raise InputError(
                    f"{self.folder / foreign[0]} is not as mcalloc wrote it, and will not be replaced: "
                    "move it, or choose another folder"
                )
            with staging_folder(self.folder) as staging:
                self._swap(staging, earlier, {MANIFEST: manifest, **files})

    def _swap(self, staging: Path, earlier: list[str], files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            (staging / name).write_bytes(content)
        # In this order, the manifest in place describes the files in place wherever the process is killed.
        retired = [*earlier, MANIFEST] if (self.folder / MANIFEST).exists() else earlier
        moves = [(self.folder / name, staging / f"earlier-{name}") for name in retired]
        moves += [(staging / name, self.folder / name) for name in files]
        with contextlib.ExitStack() as undo:
            for source, target in moves:
                source.replace(target)
                undo.callback(target.replace, source)
            undo.pop_all()

    def _earlier_files(self) -> list[str]:
        try:
            digests = dict(json.loads((self.folder / MANIFEST).read_bytes()))
        except (FileNotFoundError, TypeError, ValueError):
            return []
        listed = (path for path in self.folder.iterdir() if path.name in digests and path.is_file())
        return [path.name for path in listed if _digest(path.read_bytes()) == digests[path.name]]

    def _spare_inputs(self, names: Iterable[str]) -> None:
        for path in (self.folder / name for name in names):
            if path.exists() and any(map(path.samefile, self._inputs)):
                raise InputError(f"the results would replace the input {path}: choose another folder")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"results cannot be written to {self.folder}: {error.strerror or error}") from error


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and termination until the block is over."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda received, _: caught.append(received)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
        if caught:
            signal.raise_signal(caught[0])
