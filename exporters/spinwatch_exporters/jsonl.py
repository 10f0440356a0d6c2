"""Events as JSON Lines."""

from __future__ import annotations

import json
import os
from pathlib import Path

from spinwatch import Event, Settings, SettingsError


class JsonlExporter:
    """Appends to `path`. Each event opens the file and writes once, so rotation and other writers are safe."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser().absolute()
        self._torn = False

    def export(self, event: Event) -> None:
        line = b"\n" * self._torn + json.dumps(event.to_dict()).encode() + b"\n"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab", buffering=0) as file:
            # A disk that fills up leaves half a line, which must not swallow the next one.
            self._torn = file.write(line) < len(line)
        if self._torn:
            raise OSError(0, "the line was cut short, so the disk is probably full", str(self._path))


def from_settings(settings: Settings) -> JsonlExporter:
    if settings.jsonl.path is None:
        raise SettingsError("the jsonl exporter needs the jsonl.path setting")
    return JsonlExporter(settings.jsonl.path)
