"""Runs, findings and the gate. Nothing here does I/O, starts a thread or reads a clock of its own."""
