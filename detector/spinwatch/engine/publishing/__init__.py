"""Stage 4: publish what the runs did, as events and counters."""
