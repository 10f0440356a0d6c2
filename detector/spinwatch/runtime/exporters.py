"""Find exporters by name, through the `spinwatch.exporters` entry-point group."""

from __future__ import annotations

from importlib.metadata import entry_points

from spinwatch.errors import SettingsError
from spinwatch.model.events import Exporter
from spinwatch.settings import Settings

GROUP = "spinwatch.exporters"


def implied_by(settings: Settings) -> list[str]:
    """Giving an exporter its destination switches it on."""
    destinations = {
        "journal": settings.store or settings.state_dir,
        "jsonl": settings.jsonl.path,
        "otlp": settings.otlp.endpoint,
        "webhook": settings.webhook.url,
    }
    return [name for name, destination in destinations.items() if destination]


def load(names: list[str], settings: Settings) -> list[Exporter]:
    """Each entry point is a function from the settings to an exporter."""
    known = entry_points(group=GROUP)
    wanted = [name for name in dict.fromkeys(names) if name != "none"]
    for name in wanted:
        if name not in known.names:
            raise SettingsError(f"bad value for exporters: {name!r} is not one of {', '.join(sorted(known.names))}")
    return [known[name].load()(settings) for name in wanted]
