"""Stage 3: judge one run, by its signals and its gate."""

from spinwatch.engine.run.agents import CONVERSATION_PAUSE_SECONDS, Agent
from spinwatch.engine.run.context import RunContext
from spinwatch.engine.run.guarded import Guarded
from spinwatch.engine.run.lifetime import Silence
from spinwatch.engine.run.repeats import Repeats
from spinwatch.engine.run.run import Run
from spinwatch.engine.run.section import Section
from spinwatch.engine.run.transcript import Transcript

__all__ = [
    "CONVERSATION_PAUSE_SECONDS",
    "Agent",
    "Guarded",
    "Repeats",
    "Run",
    "RunContext",
    "Section",
    "Silence",
    "Transcript",
]
