"""Stage 2: find the run that a step belongs to, and tell when a run is over."""
