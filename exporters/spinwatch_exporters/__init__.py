"""Destinations for Spinwatch's events and metrics, one module each."""
