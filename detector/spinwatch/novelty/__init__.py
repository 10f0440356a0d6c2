"""Moved to `signals/repetition/`."""
