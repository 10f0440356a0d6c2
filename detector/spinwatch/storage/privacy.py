"""Keep the state folder and its files from the machine's other users."""

from __future__ import annotations

import stat
from contextlib import suppress
from pathlib import Path

_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_OWN_FILES = ("journal.sqlite3", "baselines.", ".baselines.")


def make_state_folder(folder: Path) -> None:
    """Create it for this user alone. One that exists is closed too, unless it also serves another purpose."""
    folder.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
    if folder.stat().st_mode & _OTHERS and all(path.name.startswith(_OWN_FILES) for path in folder.iterdir()):
        make_private(folder)


def make_private(path: Path) -> None:
    """Take all rights from other users. Another's volume, or a disk without such rights, is used as it is."""
    with suppress(OSError):
        mode = stat.S_IMODE(path.stat().st_mode)
        if mode & _OTHERS:
            path.chmod(mode & ~_OTHERS)
