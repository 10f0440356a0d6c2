"""What the runs of one engine have in common."""

from __future__ import annotations

from spinwatch.engine.baselines import Baselines
from spinwatch.engine.calls.recent_calls import RecentCalls
from spinwatch.engine.publishing.board import Board
from spinwatch.engine.publishing.counters import Counters
from spinwatch.engine.run.names import MisleadingNames
from spinwatch.engine.run.signal_context import SignalContext
from spinwatch.settings import Settings
from spinwatch.text.similarity import Similarity, word_similarity


class _InForce:
    """The settings that hold now, and the same with each task type's overrides."""

    def __init__(self, settings: Settings) -> None:
        self.replace(settings)

    def replace(self, settings: Settings) -> None:
        self.by_task = {task_type: settings.for_task(task_type) for task_type in settings.tasks}
        self.settings = settings


class RunContext:
    """The settings and medians that runs are held to, and the totals that they add to."""

    def __init__(self, settings: Settings, baselines: Baselines, similarity: Similarity = word_similarity) -> None:
        self.baselines = baselines
        self.similarity = similarity
        self.counters = Counters(settings.limits.max_task_types)
        self.recent_calls = RecentCalls()
        self.misleading_names = MisleadingNames(settings.limits.max_baselines)
        self.signals = SignalContext()
        self.board = Board()
        self._in_force = _InForce(settings)

    @property
    def settings(self) -> Settings:
        return self._in_force.settings

    def settings_for(self, task_type: str) -> Settings:
        in_force = self._in_force
        return in_force.by_task.get(task_type, in_force.settings)

    def reload(self, settings: Settings) -> None:
        """Hold every run to these settings from its next step on, the runs of guards too."""
        self._in_force.replace(settings)

    def apart(self) -> RunContext:
        """For a run that looks at steps which another run counts: the same medians, and totals of its own."""
        other = RunContext(self.settings, self.baselines, self.similarity)
        other._in_force = self._in_force
        return other
