"""Notice, while the run is going, that an LLM agent has stopped making progress."""

from spinwatch import testing
from spinwatch.errors import GuardError, SettingsError
from spinwatch.guard.guard import Guard
from spinwatch.guard.handoff import Handoff
from spinwatch.guard.ladder import Ruling
from spinwatch.middleware.carrier import RunStoppedError
from spinwatch.middleware.run_guarded import arun_guarded, run_guarded
from spinwatch.model.events import Event, Exporter
from spinwatch.reflections.assessment import assess_reflection
from spinwatch.reflections.in_force import Lesson, lessons
from spinwatch.sdk.evaluation import record_evaluation
from spinwatch.sdk.processor import LoopDetectorProcessor
from spinwatch.sdk.sampling import RecordAll
from spinwatch.sdk.setup import install
from spinwatch.settings import Settings

__version__ = "0.1.0"
__all__ = [
    "Event",
    "Exporter",
    "Guard",
    "GuardError",
    "Handoff",
    "Lesson",
    "LoopDetectorProcessor",
    "RecordAll",
    "Ruling",
    "RunStoppedError",
    "Settings",
    "SettingsError",
    "arun_guarded",
    "assess_reflection",
    "install",
    "lessons",
    "record_evaluation",
    "run_guarded",
    "testing",
]
