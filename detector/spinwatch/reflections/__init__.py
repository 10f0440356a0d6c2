"""Carry an entry through a record and a review to a lesson. Nothing here applies a lesson."""
