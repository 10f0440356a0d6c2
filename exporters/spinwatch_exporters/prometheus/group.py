"""Where the worker processes of one program meet: a private temporary folder, which ends with them and their server.

Everything rests on `flock`, since the kernel lets such a lock go when its holder dies, however it dies.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from spinwatch import Settings, __version__

if sys.platform != "win32":
    import fcntl

_PREFIX = "spinwatch-workers-"
_SERVER_NOTE = "server-"
# Among a process's flags in /proc: it was forked, and has not started another program since.
_FORKED_WITHOUT_EXEC = 0x40
# Joining can meet another process that is removing the folder.
_JOIN_ATTEMPTS = 100
_JOIN_PAUSE_SECONDS = 0.01


class WorkerGroup:
    """This process's membership, which is a shared lock on the folder. A forked child inherits it.

    Raises OSError if there is no folder that only this user can open.
    """

    def __init__(self, settings: Settings) -> None:
        self.folder = Path(tempfile.gettempdir(), _PREFIX + _group_name(settings))
        _remove_ended_groups(self.folder.parent)
        for _ in range(_JOIN_ATTEMPTS):
            with suppress(BlockingIOError, FileNotFoundError):
                self.folder.mkdir(stat.S_IRWXU, exist_ok=True)
                self._membership: int | None = _lock_folder(self.folder, fcntl.LOCK_SH)
                _note_server(self.folder)
                return
            time.sleep(_JOIN_PAUSE_SECONDS)
        raise TimeoutError(f"{self.folder} stays locked")

    def leave(self) -> None:
        if self._membership is not None:
            os.close(self._membership)
            self._membership = None
            _remove_ended_groups(self.folder.parent)


def create(path: Path) -> BinaryIO:
    """Make a file to lock, which only this user can read. It has no buffer, so a forked child can always close it."""
    return open(path, "wb", buffering=0, opener=partial(os.open, mode=stat.S_IRUSR | stat.S_IWUSR))


def try_lock(descriptor: int) -> bool:
    """Take an exclusive lock, unless anyone else has one. It holds until the file is closed."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _lock_folder(folder: Path, kind: int) -> int:
    """Its descriptor. Raises BlockingIOError, or FileNotFoundError if the folder was removed meanwhile."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        found = os.fstat(descriptor)
        # Its name can be guessed, so another user may have made it first.
        if found.st_uid != os.geteuid() or found.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            raise PermissionError(f"{folder} is not this user's private folder")
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        if not os.path.samestat(found, folder.lstat()):
            raise FileNotFoundError
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove_ended_groups(parent: Path) -> None:
    """A group that was killed, or whose server outlived its last worker, has left its folder behind."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            descriptor = _lock_folder(folder, fcntl.LOCK_EX)
            if not any(map(_is_of_a_living_server, folder.glob(f"{_SERVER_NOTE}*"))):
                shutil.rmtree(folder, ignore_errors=True)
            os.close(descriptor)


def _note_server(folder: Path) -> None:
    """A server may replace all of its workers at once, and their counts must outlast that. It takes Linux to tell."""
    with suppress(OSError):
        parent = os.getppid()
        is_worker = _is_spawned() or _ProcessStatus.of(os.getpid()).flags & _FORKED_WITHOUT_EXEC
        # A daemon was forked too, but has left its parent's session.
        if is_worker and os.getsid(parent) == os.getsid(0):
            create(folder / f"{_SERVER_NOTE}{parent}-{_ProcessStatus.of(parent).started}").close()


def _is_of_a_living_server(note: Path) -> bool:
    pid, _, started = note.name.removeprefix(_SERVER_NOTE).partition("-")
    with suppress(OSError, ValueError):
        return _ProcessStatus.of(int(pid)).started == int(started)
    return False


class _ProcessStatus(NamedTuple):
    """Fields of /proc/PID/stat. The time tells a process from a later one with the same id."""

    flags: int
    started: int

    @classmethod
    def of(cls, pid: int) -> _ProcessStatus:
        after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return cls(flags=int(after_name[6]), started=int(after_name[19]))


def _is_spawned() -> bool:
    """Whether multiprocessing started this interpreter, as it does uvicorn's workers."""
    return "--multiprocessing-fork" in sys.orig_argv


def _group_name(settings: Settings) -> str:
    """Processes with one address are a group if they were given one store, or were started in the same way."""
    # Other users can see the folder's name, so no password goes into it.
    database = (settings.store or "").rpartition("@")[2].partition("?")[0]
    program = database or settings.state_dir or (sys.prefix, os.getcwd(), _command(), os.getenv("OTEL_SERVICE_NAME"))
    traits = __version__, os.geteuid(), settings.prometheus.address, program
    return hashlib.sha256(ascii(traits).encode()).hexdigest()[:32]


def _command() -> object:
    """What tells this program from others. multiprocessing gives a spawned worker its parent's `sys.argv`."""
    match sys.argv:
        case [] | ["" | "-", *_]:  # read from standard input
            return os.getpid()
        case ["-c" | "-m", *_]:
            return os.getppid() if _is_spawned() else sys.orig_argv
        case _:
            return sys.argv
