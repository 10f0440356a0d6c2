"""Stage 3: judge one run."""
