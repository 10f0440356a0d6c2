"""Give a running detector new settings, without losing its runs."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from spinwatch.error_log import describe, log
from spinwatch.runtime.detector import Detector
from spinwatch.settings import Settings
from spinwatch.text.basics import printable

# The other tables were used to open ports and files, and to size tables.
RELOADED = ("repetition", "cost", "verifier", "gate", "tools", "evaluators", "tasks", "prices")


def reload_settings(detector: Detector, load: Callable[[], Settings]) -> bool:
    """Take the thresholds that `load` gives. If it fails, that is logged and counted, and the old ones stay.

    It takes no lock, so a signal handler may call it.
    """
    context = detector.engine.context
    before = context.settings
    try:
        given = load()
        taken = replace(context.settings, **{table: getattr(given, table) for table in RELOADED})
        context.reload(taken)
    except Exception as error:  # noqa: BLE001 - detection goes on as it was
        detector.errors.counts["settings"] += 1
        log.error("spinwatch: the old settings stay: %s", printable(describe(error)))
        return False
    if reset := [table for table in RELOADED if _is_default(taken, table) and not _is_default(before, table)]:
        log.warning("spinwatch: the reloaded settings no longer set %s, so the defaults apply", ", ".join(reset))
    if left := [name for name in Settings.__struct_fields__ if getattr(given, name) != getattr(taken, name)]:
        log.warning("spinwatch: the change to %s needs a restart; the rest is reloaded", ", ".join(left))
    return True


def _is_default(settings: Settings, table: str) -> bool:
    return bool(getattr(settings, table) == getattr(Settings(), table))
