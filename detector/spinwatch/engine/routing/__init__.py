"""Stage 2: find the run that a step belongs to, and tell when a run is over."""

from spinwatch.engine.routing.router import Router
from spinwatch.engine.routing.run_table import RunTable

__all__ = ["Router", "RunTable"]
