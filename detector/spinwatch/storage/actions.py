"""What people did about runs, whether those are open or over."""

from __future__ import annotations

from spinwatch.model.actions import Action, RunId
from spinwatch.storage.journal import Journal
from spinwatch.text.basics import clip, printable

# Actions are labels for calibration too, so they outlive their runs.
_KEPT = 100_000
_MAX_CHARS = 500


class Actions:
    """The journal's actions. Every method waits for the disk."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def add(self, action: Action) -> int:
        """Commit an action, and return its position."""
        who = printable(clip(action.by, _MAX_CHARS))
        row = str(action.run), action.kind, who, action.time, printable(clip(action.note, _MAX_CHARS))
        with self._journal.transaction(write=True) as db:
            position = db.execute("INSERT INTO actions VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid or 0
            db.execute("DELETE FROM actions WHERE position <= ?", (position - _KEPT,))
        return position

    def of_run(self, run: RunId) -> list[Action]:
        """The oldest first."""
        return [action for _, action in self._read("SELECT * FROM actions WHERE run = ? ORDER BY position", str(run))]

    def since(self, position: int = 0) -> list[tuple[int, Action]]:
        """The actions after a position, each with its own."""
        return self._read("SELECT * FROM actions WHERE position > ? ORDER BY position", position)

    def _read(self, query: str, *values: object) -> list[tuple[int, Action]]:
        if not self._journal.exists:
            return []
        with self._journal.transaction(write=False) as db:
            rows = db.execute(query, values).fetchall()
        return [
            (position, Action(run=run_id, kind=kind, by=who, time=time, note=note))
            for position, run, kind, who, time, note in rows
            if (run_id := RunId.parse(run)) is not None
        ]
