"""Work on many runs at once, away from the span path."""
