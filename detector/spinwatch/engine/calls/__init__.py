"""Stage 1: merge the records of a call, so that each call counts once."""
