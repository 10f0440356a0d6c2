"""Find what must not leave in a text. Each module yields places, and `redaction.py` blanks them out."""

Place = tuple[int, int]
"""Where something starts and ends in a text."""
