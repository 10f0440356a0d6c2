"""What the runs of one engine have in common."""

from __future__ import annotations

from copy import copy

from spinwatch.engine.baselines import Baselines
from spinwatch.engine.publishing import Counters
from spinwatch.engine.run.names import MisleadingNames
from spinwatch.engine.run.signal_context import SignalContext
from spinwatch.settings import Settings
from spinwatch.text.similarity import Similarity


class _InForce:
    """The settings that hold now, and the same with each task type's overrides."""

    def __init__(self, settings: Settings) -> None:
        self.replace(settings)

    def replace(self, settings: Settings) -> None:
        self.by_task = {task_type: settings.for_task(task_type) for task_type in settings.tasks}
        self.settings = settings


class RunContext:
    """The settings and medians that runs are held to, and the totals that they add to."""

    def __init__(self, settings: Settings, baselines: Baselines, counters: Counters, similarity: Similarity) -> None:
        self.baselines = baselines
        self.counters = counters
        self.similarity = similarity
        self.misleading_names = MisleadingNames(settings.limits.max_baselines)
        self.signals = SignalContext()
        self._in_force = _InForce(settings)

    @property
    def settings(self) -> Settings:
        return self._in_force.settings

    def settings_for(self, task_type: str) -> Settings:
        in_force = self._in_force
        return in_force.by_task.get(task_type, in_force.settings)

    def reload(self, settings: Settings) -> None:
        """Hold every run to these settings from its next step on."""
        self._in_force.replace(settings)

    def apart(self) -> RunContext:
        """The same for a run that is not to be counted."""
        other = copy(self)
        other.counters = Counters(max_task_types=1)
        return other
