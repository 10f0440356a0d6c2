"""Notice, while the run is going, that an LLM agent has stopped making progress."""

from spinwatch import testing
from spinwatch.errors import SettingsError
from spinwatch.model.events import Event, Exporter
from spinwatch.sdk.evaluation import record_evaluation
from spinwatch.sdk.processor import LoopDetectorProcessor
from spinwatch.sdk.sampling import RecordAll
from spinwatch.sdk.setup import install
from spinwatch.settings import Settings

__version__ = "0.1.0"
__all__ = [
    "Event",
    "Exporter",
    "LoopDetectorProcessor",
    "RecordAll",
    "Settings",
    "SettingsError",
    "install",
    "record_evaluation",
    "testing",
]
