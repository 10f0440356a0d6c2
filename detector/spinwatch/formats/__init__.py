"""Decoders from each serialised form of telemetry to spans and log records."""
